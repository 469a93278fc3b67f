"""Faults of the machine are named as such, and never as lost data. The GPU's are simulated."""

import asyncio
import os
import resource
import sqlite3
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from grpc import StatusCode
from structlog.testing import capture_logs

from sedem_stream import Sedem, device
from sedem_stream.errors import InvalidInput
from sedem_stream.learner import Learner, Snapshot, find_device
from sedem_stream.runtime import process
from sedem_stream.runtime.errors import StepFailed
from sedem_stream.runtime.hosting.residency import Residency
from sedem_stream.runtime.replication.followed import FollowedModel
from sedem_stream.runtime.requests import Query, Rollback
from sedem_stream.runtime.writing import writer
from sedem_stream.service.codes import status_of
from sedem_stream.store import checkpoint, wal
from sedem_stream.store.changes import Forget, Rename
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.log import Log
from sedem_stream.store.published.index import PublishedEntry
from sedem_stream.store.published.location import Location
from sedem_stream.store.published.pieces import SnapshotPieces
from tests.runtime.rig import CPU, LIMITS, learning, lesson, state_after
from tests.streams import SMALL, WIDTH, answers, blobs

A, B = lesson("a"), lesson("b")
STICKY = torch.AcceleratorError("CUDA error: an illegal memory access was encountered\nA hint")


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def allocate_too_much(*_):
    torch.empty(1 << 60, dtype=torch.uint8)


@contextmanager
def limited(kind, value):
    before = resource.getrlimit(kind)
    with capture_logs():
        resource.setrlimit(kind, (value, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(kind, before)


def code_of(error):
    return status_of(error)[0]


def zeros(mib):
    rows = (mib << 20) // (8 * WIDTH)
    return learning(np.zeros((rows, WIDTH)), ["a"] * rows)


@pytest.fixture
def followed(rig, tmp_path):
    """A replica's model, which has yet to be loaded."""
    rig.write(A)
    location, parcel = Location(str(tmp_path / "url")), SnapshotPieces.of(rig.writer.snapshot)
    for digest, data in parcel.pieces.items():
        location.write_piece(digest, data)
    return FollowedModel(
        "m", PublishedEntry(1, parcel.manifest, 0), location, CPU, Residency(LIMITS)
    )


def test_a_failed_commit_gives_its_room_back(rig):
    rig.write(A)
    with limited(resource.RLIMIT_FSIZE, 1 << 20), pytest.raises(StorageFailure):
        rig.folder.log.append([zeros(2)])
    assert wal.path_of(rig.folder.path / "log.sqlite").stat().st_size == 0
    rig.write(B)
    rig.kill()
    rig.start()
    assert rig.state() == state_after(A, B)


def test_a_failed_commit_gives_its_room_back_also_if_the_log_cannot_grow(rig):
    rig.folder.log.append([zeros(1)])
    rig.folder.database._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    rig.folder.log.append([committed := lesson("a", 1000)])
    path = wal.path_of(rig.folder.path / "log.sqlite")
    size = path.stat().st_size
    with limited(resource.RLIMIT_FSIZE, 1 << 20), pytest.raises(StorageFailure):
        rig.folder.log.append([zeros(2)])
    assert path.stat().st_size == size
    assert [each.labels for each in rig.folder.log.after(2)] == [committed.labels]


def test_writes_resume_at_the_documented_room(rig):
    with limited(resource.RLIMIT_FSIZE, 1000):
        results = rig.write(A)
    with limited(resource.RLIMIT_FSIZE, (4 << 20) - 1):
        results += rig.write(A)
    with limited(resource.RLIMIT_FSIZE, 4 << 20):
        rig.write(B)
    assert list(map(code_of, results)) == [StatusCode.RESOURCE_EXHAUSTED] * 2
    assert rig.state() == state_after(B)


def test_a_log_that_cannot_be_trimmed_keeps_no_third_checkpoint(rig, monkeypatch):
    monkeypatch.setattr(Log, "trim", raising(StorageFailure("full")))
    for _ in range(4):
        rig.write(A)
        rig.save()
    assert rig.folder.automatic_positions() == [5, 4]


def test_trimming_needs_little_room(rig):
    for _ in range(12):
        rig.folder.log.append([zeros(1)])
    connection = rig.folder.database._connection
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    rig.folder.log.trim(7)
    assert wal.path_of(rig.folder.path / "log.sqlite").stat().st_size < 7 << 20
    assert rig.folder.log.size_after(0) == rig.folder.log.size_after(7)


def test_a_batch_that_is_too_large_to_store_is_not_lost_data(rig):
    rig.folder.database._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 4000)
    (refused,) = rig.write(lesson("a", 200))
    assert code_of(refused) == StatusCode.RESOURCE_EXHAUSTED
    rig.write(B)
    assert rig.state() == state_after(B)


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (allocate_too_much, StatusCode.RESOURCE_EXHAUSTED),
        (raising(torch.OutOfMemoryError("CUDA")), StatusCode.RESOURCE_EXHAUSTED),
        (raising(InvalidInput("cannot load the weights of stem")), StatusCode.FAILED_PRECONDITION),
        (raising(RuntimeError("cuDNN error")), StatusCode.INTERNAL),
    ],
)
def test_a_model_that_fails_to_load_with_sound_files_has_lost_nothing(
    rig, followed, monkeypatch, fault, code
):
    rig.save()
    model = followed
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "from_state", fault)
        patch.setattr(Snapshot, "from_state", fault)
        rig.restart()
        asyncio.run(model.warm())
    assert code_of(rig.write(B)[0]) == code
    with pytest.raises(Exception, match="could not load") as caught:
        model.snapshot()
    assert code_of(caught.value) == code
    assert "upgrade" not in str(caught.value)
    rig.restart()
    assert rig.state() == state_after(A)


def test_a_lack_of_file_descriptors_is_named_and_outlasted(rig, monkeypatch):
    monkeypatch.setattr(writer, "RELOAD_SECONDS", 0)
    rig.write(A)
    rig.save()
    path = rig.folder.automatic(2)
    with limited(resource.RLIMIT_NOFILE, 0):
        with pytest.raises(OSError) as reading:
            checkpoint.Checkpoint.read(path)
        with pytest.raises(OSError) as naming:
            rig.writer.capture().write(rig.folder.named.path_for_new("now", 9))
        rig.writer.load()
    for error in (reading.value, naming.value, rig.writer.refusal()):
        code, details = status_of(error)
        assert code == StatusCode.RESOURCE_EXHAUSTED
        assert details.endswith("no file descriptors left")
    rig.writer.do_background_work()
    assert (rig.writer.failure, rig.state()) == (None, state_after(A))


def test_saving_syncs_only_what_windows_can(tmp_path, monkeypatch):
    def as_windows(descriptor):
        """It flushes only what is open for writing, which no folder can be."""
        os.write(descriptor, b"")
        synced.append(descriptor)

    model, (x, labels), synced = Sedem(**SMALL), blobs(["cat", "dog"], 10), []
    model.learn(x, labels)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(os, "fsync", as_windows)
        model.save(tmp_path / "model")
    assert len(synced) == 1
    assert answers(Sedem.load(tmp_path / "model"), x) == answers(model, x)


def test_the_log_names_each_change_and_holds_no_sample(rig):
    rig.write(A)
    rig.keep_checkpoint("early")
    with capture_logs() as lines:
        rig.write(B, Rename("a", "c"), Forget("b"), Rollback("early"))
    shared = {"model": rig.folder.name, "log_level": "info"}
    assert [line for line in lines if line["event"] != "checkpoint"] == [
        shared | {"event": "rename", "label": "a", "new_label": "c"},
        shared | {"event": "forget", "label": "b"},
        shared | {"event": "restore", "position": 6},
    ]


@pytest.fixture
def listed_gpu(monkeypatch):
    monkeypatch.setattr(device, "_GPUS_IN_USE", [])
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


@pytest.fixture
def gpu(listed_gpu, monkeypatch):
    """One that passed its check at the start."""
    with monkeypatch.context() as patch:
        patch.setattr(torch, "eye", lambda size, device: torch.ones(size).diag())
        assert find_device() == torch.device("cuda", 0)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: None)
    monkeypatch.setattr(os, "_exit", sys.exit)


@pytest.mark.parametrize("name", ["auto", "cuda"])
def test_a_gpu_that_is_listed_but_unusable_is_refused(listed_gpu, monkeypatch, name):
    monkeypatch.setattr(torch, "eye", raising(RuntimeError("CUDA error: no kernel image\nA hint")))
    with pytest.raises(InvalidInput, match=r"cuda:0 is unusable \(CUDA error: no kernel image\)"):
        find_device(name)


@pytest.mark.parametrize("where", ["write", "load", "save", "replica", "prediction"])
def test_a_dead_gpu_ends_the_process(rig, followed, gpu, monkeypatch, where):
    model = followed
    if where == "prediction":
        asyncio.run(model.warm())

    async def predict():
        (error,) = await asyncio.gather(model.predict(Query(A.samples)), return_exceptions=True)
        status_of(error)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="1"):
        patch.setattr(torch.cuda, "synchronize", raising(STICKY))
        for kind, method in [(Learner, "learn"), (Snapshot, "predict"), (Snapshot, "from_state")]:
            patch.setattr(kind, method, raising(STICKY))
        patch.setattr(checkpoint.Checkpoint, "of", raising(STICKY))
        {
            "write": lambda: rig.write(B),
            "load": rig.writer.load,
            "save": lambda: rig.writer.close(save=True),
            "replica": lambda: model._serve(model.entry),
            "prediction": lambda: asyncio.run(predict()),
        }[where]()
    rig.restart()
    assert rig.state() == state_after(A)


def test_an_error_that_the_gpu_survives_fails_one_write(rig, gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", raising(RuntimeError("cuDNN error")))
        assert type(rig.write(A)[0]) is StepFailed
    rig.write(B)
    assert rig.state() == state_after(B)


def test_a_daemon_turns_tf32_off(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    monkeypatch.setattr(process, "_GLIBC", None)
    monkeypatch.setattr(sys, "setswitchinterval", lambda _: None)
    process.tune_process(torch.get_num_threads())
    assert not torch.backends.cudnn.allow_tf32
