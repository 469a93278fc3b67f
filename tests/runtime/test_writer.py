"""Failures in the middle of a write, and of stored state."""

import pytest
from structlog.testing import capture_logs

from sedem_client import Receipt
from sedem_client.marks import MARK, Marks
from sedem_client.values import as_batch
from sedem_stream.errors import LimitExceeded
from sedem_stream.learner import Learner
from sedem_stream.runtime.editing import editor
from sedem_stream.runtime.errors import OutOfMemory, StepFailed, Unloadable
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import Feedback, Origin, Rollback, Write
from sedem_stream.runtime.writing import pacing
from sedem_stream.store import checkpoint
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.log import Log
from tests.reliability.workload import contents
from tests.runtime.rig import Rig, lesson, state_after
from tests.streams import blobs

A, B, C, D = (lesson(label, 50) for label in "abcd")


@pytest.fixture(autouse=True)
def whole_groups(monkeypatch):
    monkeypatch.setattr(pacing, "GROUP_SECONDS", 3600)


def poison(monkeypatch, error):
    """Learning the label "poison" changes the learner, then raises."""
    learn = Learner.learn

    def learn_or_raise(self, lesson, *rest):
        receipt = learn(self, lesson, *rest)
        if "poison" in lesson.labels:
            raise error
        return receipt

    monkeypatch.setattr(Learner, "learn", learn_or_raise)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[-100] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("error", "refusal"),
    [
        (MemoryError(), OutOfMemory),
        (ZeroDivisionError("/secret/path"), StepFailed),
        (LimitExceeded("too late"), LimitExceeded),
    ],
)
def test_a_step_that_raises_is_undone_and_never_replayed(rig, monkeypatch, error, refusal):
    poison(monkeypatch, error)
    before, failed, after = rig.write(A, lesson("poison"), B)
    assert (before, type(failed), after) == (Receipt(50), refusal, Receipt(100))
    assert "secret" not in str(failed)
    assert rig.state() == state_after(A, B)
    rig.restart()
    assert rig.state() == state_after(A, B)


def test_feedback_that_fails_halfway_is_undone_whole(rig, monkeypatch):
    poison(monkeypatch, MemoryError())
    x, _ = blobs(["a"], 1)
    rig.waiting.keep(["narrow"], as_batch(x))
    rig.waiting.keep(["wide"], as_batch(x.astype(float)))
    rig.write(A, Feedback(["narrow", "wide"], ["a", "poison"]))
    assert rig.state() == state_after(A)
    assert rig.write(Feedback(["narrow", "wide"], ["a", "a"])) == [Receipt(52)]


def test_a_write_that_fails_at_its_very_end_leaves_no_mark_of_its_rows(rig, monkeypatch):
    def fail_after_b(learner, _):
        if learner.samples_seen == 100:
            raise MemoryError

    from_file = Origin("p", 1, marks=Marks("file", 0, bytes(50 * MARK.itemsize)))
    with monkeypatch.context() as patch:
        patch.setattr(editor, "plan_rebuild_for_language", fail_after_b)
        before, failed = rig.write(A, Write(B, from_file))
    assert (before, type(failed)) == (Receipt(50), OutOfMemory)
    assert rig.folder.marks.count_writes("file") == 0
    assert rig.write(Write(B, from_file)) == [Receipt(100)]
    assert rig.state() == state_after(A, B)


def test_a_failed_commit_fails_its_whole_group_which_can_be_sent_again(rig, monkeypatch):
    def refuse(*_):
        raise StorageFailure("full")

    def group():
        return [Write(B, Origin("p", 1)), Write(B, Origin("p", 1)), Write(C, Origin("p", 2))]

    rig.write(A)
    with monkeypatch.context() as patch:
        patch.setattr(Log, "append", refuse)
        assert [type(result) for result in rig.write(*group())] == [StorageFailure] * 3
    assert (rig.writer.snapshot.samples_seen, rig.state()) == (50, state_after(A))
    assert [outcome.duplicate for outcome in rig.write(*group())] == [False, True, False]
    assert rig.state() == state_after(A, B, C)


@pytest.mark.parametrize("saves", [1, 3])
@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: path.write_bytes(b"")])
def test_a_damaged_checkpoint_falls_back_loudly_and_loses_nothing(rig, saves, damage):
    for each in (A, B, C)[:saves]:
        rig.write(each)
        rig.save()
    rig.write(D)
    damage(rig.folder.automatic(rig.folder.automatic_positions()[0]))
    with capture_logs() as lines:
        rig.restart()
    assert ("damaged checkpoint", "error") in [(line["event"], line["log_level"]) for line in lines]
    assert rig.state() == state_after(*(A, B, C)[:saves], D)
    assert (rig.folder.path / "damaged.safetensors").exists()


def test_a_model_with_no_sound_checkpoint_says_so_and_can_be_rolled_back(rig):
    rig.write(A)
    rig.keep_checkpoint("backup")
    for each in (B, C):
        rig.write(each)
        rig.save()
    for position in rig.folder.automatic_positions():
        flip_a_bit(rig.folder.automatic(position))
    rig.restart()
    assert rig.writer.snapshot is None
    refused, *_ = rig.write(D, Rollback("backup"), D)
    assert isinstance(refused, Unloadable)
    assert "no sound checkpoint" in str(refused)
    rig.restart()
    assert rig.state() == state_after(A, D)


def test_a_damaged_log_entry_is_never_learned(rig):
    rig.write(A, B)
    with rig.folder.database.transaction() as connection:
        connection.execute("UPDATE log SET samples = zeroblob(length(samples)) WHERE position = 3")
    rig.restart()
    assert "entry 3 of the model's log does not match its checksum" in rig.writer.failure


def test_a_checkpoint_of_a_newer_release_is_refused_not_skipped(rig, monkeypatch):
    rig.write(A)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", 99)
        rig.writer.close(save=True)
    rig.start()
    assert "format version 99" in rig.writer.failure


def test_the_log_is_trimmed_as_checkpoints_are_written(tmp_path):
    rig = Rig(tmp_path, Limits(max_replay_seconds=1e-9))
    lessons = [lesson("a", seed=seed) for seed in range(10)]
    for each in lessons:
        rig.write(each)
        rig.writer.autosave.wait()
    assert rig.folder.automatic_positions() == [11, 10]
    assert rig.folder.log.size_after(0) == rig.folder.log.size_after(10)
    rig.restart()
    assert rig.state() == state_after(*lessons)
    rig.crash()


def test_a_captured_state_is_not_changed_by_later_learning(rig):
    rig.write(A, B)
    captured = rig.writer.capture()
    rig.write(C, A, D)
    assert contents(captured) == state_after(A, B)
