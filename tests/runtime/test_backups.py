"""A backup that is copied over a model's folder, among the files that came after it."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from structlog.testing import capture_logs

from sedem_stream.runtime.errors import Unloadable
from sedem_stream.runtime.requests import Rollback
from sedem_stream.store.changes import Forget
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.recovery import recover
from tests.reliability.workload import contents
from tests.runtime.rig import CPU, Rig, lesson, state_after
from tests.store.version_1.make import HERE

A, B, C, D = (lesson(label) for label in "abcd")


@pytest.fixture
def backup(rig, tmp_path_factory):
    rig.write(A)
    rig.keep_checkpoint("good")
    return rig.back_up(tmp_path_factory.mktemp("backups") / "model")


def errors(lines):
    return [line["event"] for line in lines if line["log_level"] == "error"]


def test_a_later_checkpoint_is_set_aside_loudly_and_never_loaded(rig, backup):
    rig.write(B, B)
    rig.save()
    rig.crash()
    with capture_logs() as lines:
        rig.restore(backup)
    assert ["set aside a checkpoint" in error for error in errors(lines)] == [True]
    assert rig.state() == state_after(A)
    kept = Checkpoint.read(rig.folder.path / "foreign.safetensors")
    assert contents(kept) == state_after(A, B, B)

    rig.write(Rollback("good"), C, D)
    rig.kill()
    rig.start()
    assert rig.state() == state_after(A, C, D)


def test_a_checkpoint_of_a_copy_that_diverged_is_never_loaded(rig, backup, tmp_path_factory):
    rig.write(B, C)
    rig.kill()
    longer = shutil.copytree(rig.folder.path, tmp_path_factory.mktemp("backups") / "longer")
    rig.restore(backup)
    rig.write(D)
    rig.save()
    rig.crash()
    rig.restore(longer)
    assert rig.state() == state_after(A, B, C)


def test_a_checkpoint_of_another_model_of_the_same_name_is_never_loaded(rig, backup, tmp_path):
    other = Rig(tmp_path / "other")
    other.write(B, C)
    other.crash()
    rig.crash()
    rig.restore(other.folder.path)
    assert rig.state() == state_after(B, C)


@pytest.mark.parametrize("restarts", [0, 1])
def test_a_killed_daemons_wal_is_not_applied_to_a_restored_log(rig, backup, restarts):
    for _ in range(restarts):
        rig.write(D)
        rig.restart()
    rig.write(B)
    rig.kill()
    with capture_logs() as lines:
        rig.restore(backup)
    assert ["set aside the WAL" in error for error in errors(lines)] == [True]
    assert rig.state() == state_after(A)


def test_a_logs_own_wal_is_applied_also_after_sqlite_has_rewound_it(rig):
    rig.write(A, B)
    rig.folder.database._connection.execute("PRAGMA wal_checkpoint(RESTART)")
    rig.write(C)
    rig.kill()
    with capture_logs() as lines:
        rig.start()
    assert (errors(lines), rig.state()) == ([], state_after(A, B, C))


def test_a_rollback_never_returns_to_the_file_of_another_history(rig, backup, tmp_path_factory):
    rig.write(Rollback("good"))
    rig.save()
    rig.crash()
    log = shutil.copy(rig.folder.path / "log.sqlite", tmp_path_factory.mktemp("backups"))
    shutil.rmtree(rig.folder.path)
    rig.restore(backup)
    other = Rig(tmp_path_factory.mktemp("other"))
    other.write(B)
    other.writer.capture().write(rig.folder.named.path_for_new("other", 9))
    other.crash()
    rig.write(Rollback("other"))
    rig.crash()
    shutil.copy(log, rig.folder.path)
    rig.start()
    assert isinstance(rig.write(C)[0], Unloadable)
    assert "is missing" in rig.writer.failure


@pytest.fixture
def version_1(tmp_path):
    """Its log has a Start, photos, a Restore at position 4, and six more photos."""
    folder = ModelFolder(shutil.copytree(HERE / "classes/data/models/default", tmp_path / "old"))
    folder.add_missing_folders()
    with closing(folder.database):
        yield folder


def test_a_version_1_checkpoint_whose_samples_do_not_add_up_is_set_aside(version_1):
    shutil.copy(
        version_1.named.find("early"), version_1.path / "automatic/000000000005.safetensors"
    )
    assert recover(version_1, CPU).learner.samples_seen == 82 + 6
    assert (version_1.path / "foreign.safetensors").exists()

    shutil.copy(
        version_1.named.find("early"), version_1.path / "automatic/000000000004.safetensors"
    )
    assert recover(version_1, CPU).checkpoint_position == 4


def test_a_version_1_checkpoint_never_stands_for_a_later_entry(version_1):
    version_1.log.append([Forget(2)])
    shutil.copy(
        version_1.named.find("early"), version_1.path / "automatic/000000000006.safetensors"
    )
    assert version_1.automatic_positions() == []


@pytest.mark.parametrize(("changes", "version"), [([], 1), ([Forget(2)], 3)])
def test_a_version_1_log_is_marked_once_it_gains_anything(version_1, changes, version):
    recover(version_1, CPU)
    if changes:
        version_1.log.append(changes)
    version_1.database.close()
    with closing(sqlite3.connect(version_1.path / "log.sqlite")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (version,)
