"""Rebuilds and a full history, at a writer with no daemon around it."""

import time
from dataclasses import replace

import numpy as np
import pytest

from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput, LimitExceeded, NotReady
from sedem_stream.learner import Learner
from sedem_stream.learner.settings import rebased
from sedem_stream.runtime.errors import StepFailed, Unloadable
from sedem_stream.runtime.requests import (
    Delete,
    Feedback,
    Origin,
    Refit,
    Relabel,
    Rollback,
    SetHistory,
    Write,
)
from sedem_stream.store.changes import Forget, Learn
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.model_folder import ModelFolder
from tests.runtime.rig import SETTINGS

MIB = 1 << 20


def batch(number, rows=20, width=8):
    x = np.random.default_rng(number).normal(size=(rows, width)) + np.c_[:rows] % 2
    return Learn(as_batch(x), [0, 1] * (rows // 2), [f"{number}.{row}" for row in range(rows)])


def until_exact(rig):
    exact = rig.writer.when_exact()
    while not exact.done():
        time.sleep(0.01)
        rig.writer.rest()
    exact.result()


@pytest.fixture
def rig(rig):
    rig.write(SetHistory(8 * MIB))
    return rig


def keep_checkpoint(rig, name):
    rig.writer.capture().write(rig.folder.named.vacancy(name, 9))


def fill(rig, numbers):
    for number in numbers:
        rig.write(batch(number, rows=256, width=256))
        rig.writer.autosave.wait()
        yield rig.writer.history.size_bytes, (rig.folder.path / "log.sqlite").stat().st_size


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
    rig.writer.rest()
    assert rig.writer.history.size_bytes < 9 * MIB
    assert rig.writer.history.sealed_samples + rig.writer.history.samples == 25 * 256 - 1


def test_settings_that_cannot_learn_the_samples_do_not_hold_up_an_erasure(rig):
    rig.write(batch(0), Delete(["0.0"]), Refit(rebased(SETTINGS, "", max_labels=1)))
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
        patch.setattr(rig.writer, "rest", lambda: None)
        rig.write(SetHistory(16 * MIB))
    until_exact(rig)
    assert rig.writer.history.capacity_bytes == 16 * MIB


def test_a_forced_rebuild_erases_the_base_though_a_plain_one_follows(rig, monkeypatch):
    rig.write(batch(0), SetHistory(0), SetHistory(8 * MIB), batch(1))
    (damaged := rig.folder.path / "damaged.safetensors").touch()
    with monkeypatch.context() as patch:
        patch.setattr(rig.writer, "rest", lambda: None)
        rig.write(Refit(SETTINGS, force=True), Refit(SETTINGS))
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
def test_a_checkpoint_is_reported_for_a_sample_that_the_history_has_lost(rig, loss):
    keep_checkpoint(rig, "empty")
    rig.write(batch(0))
    keep_checkpoint(rig, "holds")
    rig.write(loss, Refit(SETTINGS))
    until_exact(rig)
    assert rig.write(Delete(["0.0"]))[0].checkpoints == ("holds",)
    assert isinstance(rig.write(Rollback("holds"))[0], NotReady)


def test_a_checkpoint_is_reported_while_it_is_being_written(rig):
    rig.write(replace(batch(0), ids=[]))
    rig.writer.capture("coming")
    assert rig.write(Delete(["auto:3"]))[0].checkpoints == ("coming",)


def test_a_checkpoint_from_after_a_restored_backup_relabels_no_other_samples(rig, tmp_path_factory):
    rig.write(batch(0))
    backup = rig.back_up(tmp_path_factory.mktemp("backups") / "early")
    rig.write(batch(1))
    keep_checkpoint(rig, "later")
    rig.crash()
    rig.restore(backup)
    rig.write(replace(batch(2), labels=[2] * 20))
    assert rig.write(Delete(["1.0"]))[0].checkpoints == ("later",)
    assert rig.folder.history.index.erased() == []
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


def test_a_write_that_edits_and_learns_is_replayed_as_it_was_learned(rig):
    rig.write(Learn(as_batch([{"size": 1}, {"size": 2}]), [0, 1], ["a", "b"]))
    # The embedding has the rows before it read anew, of which this deletes one.
    rig.write(Learn(as_batch([{"size": 3, "vector": [1.0, 2.0]}]), [0], ["a"]))
    state = rig.state()
    rig.restart()
    assert rig.state() == state
