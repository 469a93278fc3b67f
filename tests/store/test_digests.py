import numpy as np
import pandas as pd

from sedem_client import Text
from sedem_client.values import as_batch
from sedem_stream.store.history import digests

ROW = {"a": 1, "b": 2.5, "town": "x", "note": Text("y"), "photo": b"z", "vector": [1.0, 2.0]}


def of(x):
    return digests.digests_of(as_batch(x))


def test_an_input_has_one_digest_however_it_is_sent():
    again = dict(reversed(ROW.items())) | {"note": "y", "blank": None}
    assert of([ROW]) == of([{"other": 1, "town": "w"}, again])[1:]
    assert of([{"a": 1, "b": 2.5}]) == of(pd.DataFrame({"b": [2.5], "a": [1]}, dtype="f"))
    assert of(np.ones((1, 3), "f")) == of(np.ones((1, 3)))


def test_any_change_of_a_row_changes_its_digest(monkeypatch):
    monkeypatch.setattr(digests, "CHUNK_CELLS", 20)
    changes = [{"a": 2.5, "b": 1}, {"a": -1, "b": -2.5}, {"a": None, "c": 1}, {"a": 0}, {"a": "1"}]
    changes += [{"town": "y", "note": Text("x")}, {"photo": b"zz"}, {"vector": [2.0, 1.0]}]
    rows = [ROW, *(ROW | each for each in changes), *(ROW | {name: None} for name in ROW)]
    assert len(set(of(rows))) == len(rows)
    assert of(rows) == [digest for row in rows for digest in of([row])]
