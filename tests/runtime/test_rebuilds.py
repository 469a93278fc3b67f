"""Rebuilds and a full history, at a writer with no daemon around it."""

import math
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner import Learner
from sedem_stream.runtime.errors import StepFailed, Unloadable
from sedem_stream.runtime.requests import (
    CheckedRebuild,
    Delete,
    Feedback,
    Origin,
    Relabel,
    Rollback,
    SetHistory,
    Write,
)
from sedem_stream.runtime.writing import rebuilder
from sedem_stream.settings import rebased
from sedem_stream.store.changes import Forget, Learn
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.history import bases
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.history.paging import SampleQuery
from sedem_stream.store.history.replay import HistoryReplay
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance
from tests.runtime.rig import CPU, SETTINGS
from tests.streams import answers

MIB = 1 << 20


def batch(number, rows=20, width=8):
    x = np.random.default_rng(number).normal(size=(rows, width)) + np.c_[:rows] % 2
    return Learn(as_batch(x), [0, 1] * (rows // 2), [f"{number}.{row}" for row in range(rows)])


def until_exact(rig):
    wait_for(rig, rig.writer.when_exact())


def wait_for(rig, exact):
    while not exact.done():
        time.sleep(0.01)
        rig.writer.do_background_work()
    exact.result()


@pytest.fixture
def rig(rig):
    rig.write(SetHistory(8 * MIB))
    return rig


def fill(rig, numbers):
    for number in numbers:
        rig.write(batch(number, rows=256, width=256))
        rig.writer.autosave.wait()
        yield rig.writer.history.size_bytes, (rig.folder.path / "log.sqlite").stat().st_size


@contextmanager
def held_up(kind, method):
    """Another thread that comes to this method waits there, until the block ends."""
    may_go_on, original = threading.Event(), getattr(kind, method)

    def waiting(*args, **options):
        assert may_go_on.wait(60), "the writer is held up"
        return original(*args, **options)

    with patch.object(kind, method, waiting):
        try:
            yield
        finally:
            may_go_on.set()


@pytest.fixture
def small(rig, monkeypatch):
    """A history of about six calls of `feed`, which is checkpointed after every second."""
    monkeypatch.setattr(bases, "MIN_CHECKPOINT_GAP_BYTES", 0)
    monkeypatch.setattr(rebuilder, "PAUSE_SECONDS", math.inf)
    monkeypatch.setattr(rebuilder, "GATHER_SECONDS", math.inf)
    rig.write(SetHistory(16_000))
    return rig


def feed(rig, numbers):
    for number in numbers:
        rig.write(batch(number))
        rig.writer.autosave.wait()


def test_checkpoints_do_not_pile_up_while_a_rebuild_is_slow(small, monkeypatch):
    counts, save = [], ModelFolder.save_automatic

    def counting(folder, *args):
        save(folder, *args)
        counts.append(len(folder.automatic_positions()))

    monkeypatch.setattr(ModelFolder, "save_automatic", counting)
    feed(small, range(6))
    small.write(Delete(["5.0"]))
    with held_up(HistoryReplay, "run"):
        small.writer.when_exact()
        feed(small, range(6, 30))
    until_exact(small)
    assert len(counts) > 12
    assert max(counts) <= 8


def test_edits_of_the_oldest_samples_do_not_keep_a_history_from_being_sealed(small):
    def relabel_the_oldest():
        for oldest in reversed(SampleQuery().page(small.folder.history, 10_000)):
            (receipt,) = small.write(Relabel([oldest.id], [1 - int(oldest.label)]))
            if receipt.edited:
                return
            assert receipt.sealed_ids == small.write(Delete([oldest.id]))[0].sealed_ids != ()

    feed(small, range(4))
    small.keep_checkpoint("early")
    relabel_the_oldest()
    for number in range(4, 22, 3):
        with held_up(HistoryReplay, "run"):
            exact = small.writer.when_exact()
            relabel_the_oldest()
            feed(small, range(number, number + 3))
        wait_for(small, exact)
        small.writer.autosave.wait()
    small.writer.do_background_work()
    assert small.writer.history.size_bytes < 2 * small.writer.history.capacity_bytes
    until_exact(small)
    state = small.state()
    small.restart()
    assert (small.state(), small.writer.snapshot.samples_seen) == (state, 22 * 20)


def test_a_key_whose_samples_are_sealed_is_reported(small):
    first = batch(0)
    small.write(Write(first, Origin("topic", 1, keys=("ann",) * len(first.labels))))
    feed(small, range(1, 12))
    (receipt,) = small.write(Delete(["ann", "bob"], by_key=True))
    assert (receipt.sealed_ids, receipt.unknown_ids) == (("ann",), ("bob",))


def test_a_forced_rebuild_erases_a_sample_that_was_only_about_to_be_sealed(small):
    feed(small, range(4))
    small.write(Relabel(["0.0"], [1]))
    feed(small, range(4, 10))
    small.writer.when_exact()
    with patch.object(small.writer, "do_background_work"):  # So that the rebuild is not swapped in.
        assert small.write(Delete(["0.1"]))[0].sealed_ids == ("0.1",)
        small.write(CheckedRebuild(SETTINGS, force=True))
    until_exact(small)
    assert small.write(Delete(["0.1", "9.1"]))[0].unknown_ids == ("0.1",)
    assert 20 < small.writer.snapshot.samples_seen < 9 * 20


def test_the_writer_gives_way_to_the_rebuild_of_an_overfull_history(small):
    feed(small, [0])
    small.write(Delete(["0.0"]))
    with held_up(HistoryReplay, "run"), patch.object(rebuilder.time, "sleep") as sleep:
        small.writer.when_exact()
        feed(small, range(1, 8))
        assert not sleep.called
        feed(small, range(8, 16))
        assert sleep.called


def test_a_full_history_stays_its_size_and_its_samples_can_be_erased(rig):
    sizes = np.array(list(fill(rig, range(36))))
    assert 3 * MIB < sizes[20:, 0].min() < sizes[:, 0].max() < 9 * MIB
    assert sizes[:, 1].max() < 12 * MIB
    assert len(rig.folder.automatic_positions()) <= 6
    rig.restart()
    (receipt,) = rig.write(Delete(["0.0", "33.0"]))
    assert receipt.sealed_ids == ("0.0",)
    until_exact(rig)
    state = rig.state()
    rig.restart()
    assert rig.state() == state
    assert rig.writer.snapshot.samples_seen == 36 * 256 - 1
    again = rig.write(Relabel(["0.0"], [1]), batch(0, rows=2, width=256), Delete(["0.1"]))
    assert [(each.sealed_ids, each.edited) for each in again] == [
        (("0.0",), 0),
        (("0.0", "0.1"), 0),
        (("0.1",), 1),
    ]


def test_a_sample_is_not_sealed_while_its_erasure_is_due(rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rig.writer.rebuilder, "start_if_due", lambda _: None)
        list(fill(rig, [0]))
        rig.write(Delete(["0.0"]))
        list(fill(rig, range(1, 25)))
    assert rig.writer.history.sealed_samples == 0
    until_exact(rig)
    rig.writer.autosave.wait()
    rig.writer.do_background_work()
    assert rig.writer.history.size_bytes < 9 * MIB
    assert rig.writer.history.sealed_samples + rig.writer.history.samples == 25 * 256 - 1


def test_settings_that_cannot_learn_the_samples_do_not_hold_up_an_erasure(rig):
    rig.write(batch(0), Delete(["0.0"]), CheckedRebuild(rebased(SETTINGS, "", max_labels=1)))
    with pytest.raises((InvalidInput, LimitExceeded), match="the model keeps its settings"):
        until_exact(rig)
    until_exact(rig)
    assert rig.writer.snapshot.settings == SETTINGS
    assert (rig.writer.history.rebuilding, rig.writer.history.error) == (False, None)


@pytest.mark.parametrize(
    ("kind", "method", "error", "refusal"),
    [
        (Learner, "learn", RuntimeError(), StepFailed),
        (ModelFolder, "replace", OSError(28, "No space left on device"), StorageFailure),
    ],
)
def test_a_failed_rebuild_leaves_the_model_and_the_edit(
    rig, monkeypatch, kind, method, error, refusal
):
    def fail(*_):
        raise error

    rig.write(batch(0), Delete(["0.0"]))
    state = rig.state()
    with monkeypatch.context() as patch:
        patch.setattr(kind, method, fail)
        with pytest.raises(refusal, match="the edits are kept"):
            until_exact(rig)
    assert rig.state() == state
    assert rig.writer.history.rebuilding
    assert rig.writer.history.error
    assert not list(rig.folder.path.glob(".staging-*"))
    until_exact(rig)
    assert (rig.writer.rebuilder.failures, rig.writer.history.samples) == (1, 19)


def test_a_history_that_is_resized_during_a_rebuild_keeps_its_new_size(rig, monkeypatch):
    rig.write(batch(0), Delete(["0.0"]))
    rig.writer.when_exact()
    with monkeypatch.context() as patch:
        patch.setattr(rig.writer, "do_background_work", lambda: None)
        rig.write(SetHistory(16 * MIB))
    until_exact(rig)
    assert rig.writer.history.capacity_bytes == 16 * MIB


def test_a_forced_rebuild_erases_the_base_though_a_plain_one_follows(rig, monkeypatch):
    rig.write(batch(0), SetHistory(0), SetHistory(8 * MIB), batch(1))
    (damaged := rig.folder.path / "damaged.safetensors").touch()
    with monkeypatch.context() as patch:
        patch.setattr(rig.writer, "do_background_work", lambda: None)
        rig.write(CheckedRebuild(SETTINGS, force=True), CheckedRebuild(SETTINGS))
    until_exact(rig)
    assert rig.writer.snapshot.samples_seen == 20
    assert not damaged.exists()


def test_a_caller_does_not_wait_for_the_rebuild_of_a_model_that_is_lost(rig):
    rig.write(batch(0), Delete(["0.0"]))
    exact = rig.writer.when_exact()
    with rig.folder.database.transaction() as connection:
        connection.execute("UPDATE log SET crc32 = 0")
    rig.writer.load()
    with pytest.raises(Unloadable):
        exact.result(timeout=0)


@pytest.mark.parametrize(
    "loss",
    [Forget(0), Rollback("empty"), replace(batch(1, rows=2), ids=["0.0", "0.1"])],
    ids=["forgotten", "rolled back", "replaced"],
)
def test_a_checkpoint_is_reported_for_a_sample_that_no_longer_counts(rig, loss):
    rig.keep_checkpoint("empty")
    rig.write(batch(0))
    rig.keep_checkpoint("holds")
    rig.write(loss, CheckedRebuild(SETTINGS))
    until_exact(rig)
    assert rig.write(Delete(["0.0"]))[0].checkpoints == ("holds",)
    assert rig.write(Rollback("holds"))[0].samples_seen == 19


def test_a_checkpoint_is_reported_while_it_is_being_written(rig):
    rig.write(replace(batch(0), ids=[]))
    with held_up(Checkpoint, "write"):
        rig.writer.create_checkpoint("coming")
        assert rig.write(Delete(["auto:3"]))[0].checkpoints == ("coming",)


def test_a_checkpoint_lists_the_samples_of_its_moment_while_writes_go_on(rig):
    rig.write(batch(0))
    with held_up(Inventory, "of"):
        saving = rig.writer.create_checkpoint("then")
        rig.write(Relabel(["0.0"], [1]), batch(1))
        exact = rig.writer.when_exact()
        while not rig.writer.rebuilder.has_result:
            time.sleep(0.01)
        rig.write(Forget(1))
        rig.folder.database.run("DELETE FROM samples", [()])  # As sealing would.
        assert not exact.done()
    saving.result()
    inventory = Provenance.read(rig.folder.named.find("then")).inventory
    assert list(inventory.learned()) == [(row, str(row % 2)) for row in range(20)]
    assert inventory.numbers_of(["0.7", "1.7"]) == [7]


def test_a_checkpoint_from_after_a_restored_backup_relabels_no_other_samples(rig, tmp_path_factory):
    rig.write(batch(0))
    backup = rig.back_up(tmp_path_factory.mktemp("backups") / "early")
    rig.write(batch(1))
    rig.keep_checkpoint("later")
    rig.crash()
    rig.restore(backup)
    rig.write(replace(batch(2), labels=[2] * 20))
    assert rig.write(Delete(["1.0"]))[0].checkpoints == ("later",)
    assert rig.folder.history.index.erased_numbers() == []
    rig.write(Rollback("later"))
    assert (rig.writer.history.samples, rig.writer.history.sealed_samples) == (0, 40)


def test_receipts_that_are_kept_for_resends_hold_nothing_of_an_erased_sample(rig):
    rig.write(Learn(as_batch([{"size": 1}]), [0]))
    secret = Learn(as_batch([{"secret column": 1}]), [0], ["secret id"])
    early = Write(Feedback(["secret id"], [0]), Origin("early", 1))
    late = Write(Delete(["auto:9", "secret id"]), Origin("late", 1))
    first = rig.write(early, Write(secret, Origin("teacher", 1)), Delete(["secret id"]))[0]
    until_exact(rig)
    last = rig.write(late)[0]
    assert (first.expired_ids, last.unknown_ids) == (("secret id",), ("auto:9", "secret id"))
    assert not any(b"secret" in file.read_bytes() for file in rig.folder.path.glob("log.*"))
    assert rig.write(early, late) == [replace(each, duplicate=True) for each in (first, last)]


@pytest.mark.parametrize(
    ("edit", "keeps_fit"),
    [
        (Delete(["0.1030"]), True),
        (Delete(["0.1030", "0.1000"]), False),
    ],
    ids=["after its basis", "within its basis"],
)
def test_a_rebuild_keeps_a_fit_only_if_it_would_make_the_same(rig, edit, keeps_fit):
    rig.write(batch(0, rows=1100))  # The last fit fell due at 1,024, and a step has come since.
    rig.writer.snapshot.prepare()
    rig.write(edit)
    assert rig.writer.snapshot.is_prepared == keeps_fit
    rig.writer.snapshot.prepare()
    until_exact(rig)
    assert rig.writer.snapshot.is_prepared == keeps_fit
    x, fitted_anew = batch(7).samples, rig.writer.capture().restore(CPU).snapshot()
    assert answers(rig.writer.snapshot, x) == answers(fitted_anew, x)


def test_a_write_that_edits_and_learns_is_replayed_as_it_was_learned(rig):
    rig.write(Learn(as_batch([{"size": 1}, {"size": 2}]), [0, 1], ["a", "b"]))
    # The embedding has the rows before it read anew, of which this deletes one.
    rig.write(Learn(as_batch([{"size": 3, "vector": [1.0, 2.0]}]), [0], ["a"]))
    state = rig.state()
    rig.restart()
    assert rig.state() == state
