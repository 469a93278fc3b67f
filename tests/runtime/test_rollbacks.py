"""Rollbacks crossed with edits, what a rebuild costs, and the ways out of a shortage."""

import shutil
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from sedem_stream.errors import NotReady
from sedem_stream.learner import Learner
from sedem_stream.runtime.requests import (
    CheckedRebuild,
    Delete,
    Relabel,
    Rollback,
    SetHistory,
    Undo,
    Write,
)
from sedem_stream.store.changes import Forget
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.history.replay import HistoryReplay
from tests.reliability.ledger import found_in
from tests.runtime.rig import SETTINGS
from tests.runtime.test_rebuilds import batch, feed, held_up, rig, small, until_exact, wait_for

__all__ = ["rig", "small"]


def named(number):
    learn = batch(number)
    return replace(learn, ids=[f"<{id_}>" for id_ in learn.ids])


def test_a_rollback_after_a_bad_import_gives_the_checkpoint_and_keeps_it(rig):
    rig.write(batch(0))
    rig.keep_checkpoint("good")
    good = rig.state()
    rig.write(replace(batch(1), ids=batch(0).ids))
    until_exact(rig)
    rig.write(Rollback("good"))
    assert rig.state() == good
    rig.write(CheckedRebuild(SETTINGS))
    until_exact(rig)
    assert rig.state() == good


def test_a_rollback_leaves_out_what_was_erased_and_seals_nothing(rig):
    rig.write(named(0))
    rig.keep_checkpoint("good")
    rig.write(Forget(1), Delete(["<0.0>"]), named(1))
    until_exact(rig)
    assert rig.write(Rollback("good"))[0].checkpoints == ("good",)
    assert rig.writer.snapshot.status.labels == {0: 9, 1: 10}
    assert rig.write(Delete(["<1.0>"]))[0].sealed_ids == ()
    until_exact(rig)
    assert (rig.writer.history.samples, rig.writer.history.sealed_samples) == (19, 0)
    rig.folder.named.delete("good")
    assert found_in(rig.folder.path, ["<0.0>", "<0.1>", "<1.0>"]) == {"<0.1>"}


def test_a_full_history_follows_a_rollback_and_an_undo_of_a_forget(small):
    feed(small, range(12))
    small.keep_checkpoint("good")
    sealed = small.writer.history.sealed_samples
    assert sealed
    small.write(Write(Forget(1), source="slip"), Relabel(["11.0"], [2]))
    until_exact(small)
    assert small.writer.snapshot.status.labels == {0: 119, 2: 1}
    small.write(Undo("slip"))
    until_exact(small)
    assert small.writer.snapshot.status.labels == {0: 119, 1: 120, 2: 1}
    small.write(Rollback("good"), Delete(["11.1"]))
    until_exact(small)
    small.restart()
    assert small.writer.snapshot.status.labels == {0: 120, 1: 119}


def test_a_rollback_that_would_bring_back_an_erased_sample_needs_force(small):
    feed(small, [0])
    small.keep_checkpoint("early")
    small.write(Delete(["0.0"]))
    until_exact(small)
    feed(small, range(1, 12))
    assert isinstance(small.write(Rollback("early"))[0], NotReady)
    assert small.write(Rollback("early", force=True))[0].samples_seen == 20


def test_a_rollback_that_would_bring_back_what_a_forced_rebuild_erased_needs_force(small):
    feed(small, range(12))
    small.keep_checkpoint("before")
    small.write(CheckedRebuild(SETTINGS, force=True))
    until_exact(small)
    left = small.writer.snapshot.samples_seen
    assert left < 240
    small.keep_checkpoint("after")
    assert isinstance(small.write(Rollback("before"))[0], NotReady)
    assert small.write(Rollback("after"))[0].samples_seen == left
    assert small.write(Rollback("before", force=True))[0].samples_seen == 240


def test_deleting_an_input_that_has_expired_rids_the_file_of_it(rig):
    rig.write(batch(0), Delete(["nobody"]))
    assert not rig.writer.history.rebuilding
    rig.waiting.keep(["<secret>"], batch(1).samples[:1])
    rig.waiting.keep([f"later {row}" for row in range(100)], batch(2, rows=100).samples)
    assert found_in(rig.folder.path, ["<secret>"])
    assert rig.write(Delete(["<secret>"]))[0].unknown_ids == ("<secret>",)
    until_exact(rig)
    assert not found_in(rig.folder.path, ["<secret>"])
    rig.write(Delete(["nobody"]))
    assert not rig.writer.history.rebuilding


def test_a_rebuild_learns_only_what_came_after_the_last_checkpoint_before_its_edit(rig):
    for number in range(8):
        rig.write(batch(number))
        rig.save()
    learned, learn = [], Learner.learn

    def counting(learner, accepted, *args, **options):
        learned.append(len(accepted.labels))
        return learn(learner, accepted, *args, **options)

    with patch.object(Learner, "learn", counting):
        for row in range(3):
            rig.write(Delete([f"7.{row}"]))
            until_exact(rig)
    assert learned == [19, 18, 17]
    rig.write(Delete([f"7.{row}" for row in range(3, 20)]))
    until_exact(rig)
    partial = rig.state()
    rig.write(CheckedRebuild(SETTINGS))
    until_exact(rig)
    assert rig.state() == partial


def test_a_caller_can_tell_that_its_erasure_is_done_while_other_edits_go_on(rig):
    _, mine = rig.write(named(0), Delete(["<0.0>"]))
    assert rig.writer.history.exact_through < mine.write
    with held_up(HistoryReplay, "run"):
        exact = rig.writer.when_exact()
        (other,) = rig.write(Delete(["<0.1>"]))
    with patch.object(rig.writer.rebuilder, "start_if_due"):
        wait_for(rig, exact)
    assert rig.writer.history.rebuilding
    assert mine.write <= rig.writer.history.exact_through < other.write
    assert found_in(rig.folder.path, ["<0.0>"]) == set()
    until_exact(rig)
    assert rig.writer.history.exact_through == other.write


def test_a_disk_with_no_room_for_a_second_log_has_a_way_out(rig, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    rig.write(named(0), Delete(["<0.0>"]))
    with pytest.raises(StorageFailure, match=r"sedem model history \S+ 0"):
        until_exact(rig)
    rig.write(SetHistory(0), later := replace(batch(1), ids=[]))
    rig.restart()
    until_exact(rig)
    rig.restart()
    assert rig.writer.history is None
    assert found_in(rig.folder.path, ["<0.0>"]) == set()
    assert rig.writer.snapshot.samples_seen == 19 + len(later.labels)
    monkeypatch.undo()
    rig.write(SetHistory(1 << 20), batch(2), Delete(["2.0"]))
    until_exact(rig)
    assert rig.writer.snapshot.samples_seen == 58


def test_a_shortage_in_the_background_work_fails_no_write_and_passes(rig):
    with patch.object(rig.writer.autosave, "is_due", side_effect=MemoryError):
        receipts = rig.write(batch(0), Delete(["0.0"]))
        rig.writer.do_background_work()
    assert [each.samples_seen for each in receipts] == [20, 19]
    until_exact(rig)
    assert not rig.writer.history.rebuilding
