import numpy as np
import pytest

from sedem_client.batch import Array, Batch
from sedem_client.values import as_batch
from sedem_stream.errors import LimitExceeded
from sedem_stream.store.waiting import Retention, WaitingInputs

NAMES = tuple(f"{number:03} {'я' * 196}" for number in range(50))
NAME_BYTES = len("".join(NAMES).encode())
IDS = [str(row) for row in range(100)]


def stored_bytes(database):
    with database.transaction() as connection:
        return connection.execute("SELECT bytes FROM waiting_totals").fetchone()[0]


@pytest.mark.parametrize(
    "batch",
    [
        as_batch([dict.fromkeys(NAMES, row) | {NAMES[0]: f"c{row}"} for row in range(100)]),
        Batch.of(Array(np.arange(5000.0).reshape(100, 50), NAMES)),
    ],
)
def test_names_are_kept_once_and_go_with_their_last_input(database, batch):
    waiting = WaitingInputs(database, Retention(1000, 1 << 30, 60))
    for row, id_ in enumerate(IDS):
        waiting.keep([id_], batch[row : row + 1])
    assert NAME_BYTES < stored_bytes(database) < 10 * NAME_BYTES

    found = waiting.find(IDS, 10 * NAME_BYTES)
    joined = Batch.joined([found[id_].sample for id_ in IDS])
    np.testing.assert_equal(vars(joined.fields["input"]), vars(batch.fields["input"]))

    waiting.discard({found[id_].arrival for id_ in IDS[:-1]})
    waiting.expire()
    assert waiting.find(IDS, 1 << 20)["99"].sample.fields["input"].columns == NAMES
    waiting.discard({found["99"].arrival})
    waiting.expire()
    assert stored_bytes(database) == 0


def test_names_count_towards_the_limit(database):
    waiting = WaitingInputs(database, Retention(1000, int(3.5 * NAME_BYTES), 60))
    for id_ in "abcdef":
        waiting.keep([id_], as_batch([{id_ + name: 1 for name in NAMES}]))
    assert list(waiting.find(list("abcdef"), 1 << 20)) == ["d", "e", "f"]


def test_rows_that_would_make_a_huge_table_together_are_refused(database):
    waiting = WaitingInputs(database, Retention(1000, 1 << 30, 60))
    waiting.keep(["wide"], as_batch([dict.fromkeys(map(str, range(2000)), 1)]))
    waiting.keep(IDS, as_batch([{"0": 1}] * 100))
    assert len(waiting.find(IDS, 1 << 20)) == 100
    with pytest.raises(LimitExceeded, match="fewer ids"):
        waiting.find([*IDS, "wide"], 1 << 20)
