"""Any history of writes, backups, restores and faults leaves the model that the writes imply."""

import pytest

from sedem_stream.runtime.errors import Unloadable
from sedem_stream.store import wal
from sedem_stream.store.log import Log, LogPoint
from tests.reliability import histories

# A search stops at the first history that fails.
SEEDS = range(18, 118)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_a_history_loses_and_repeats_nothing(seed):
    histories.run(seed)


@pytest.mark.parametrize(
    "untie",
    [
        (Log, "point", lambda _, position: LogPoint(position, "0")),
        (wal, "is_foreign", lambda _: False),
    ],
    ids=["checkpoints", "wal"],
)
def test_the_histories_notice_files_that_are_not_tied_to_their_log(monkeypatch, untie):
    monkeypatch.setattr(*untie)
    with pytest.raises((AssertionError, Unloadable), match=r"the model|an honest writer"):
        for seed in SEEDS:
            histories.run(seed)
