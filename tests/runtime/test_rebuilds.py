"""Rebuilds and a full history, at a writer with no daemon around it."""

import time

import numpy as np
import pytest

from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner import Learner
from sedem_stream.learner.settings import rebased
from sedem_stream.runtime.errors import StepFailed
from sedem_stream.runtime.requests import Delete, Refit, Relabel, SetHistory
from sedem_stream.store.changes import Learn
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
    assert rig.write(Relabel(["0.0"], [1]))[0].sealed_ids == ("0.0",)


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
