"""What a row costs when it is predicted and then learned through river, beside river's forest."""

from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from river import base, forest

from sedem_stream import SedemClassifier
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import Rig
from sedem_stream.datasets import Dataset

ROWS_PER_TURN = 250
# On numbers alone the forest runs in compiled code, and is about ten times as fast.
TARGET_WITH_CATEGORIES = 2
TARGET_WITH_NUMBERS_ALONE = 8

Row = dict[Any, Any]


def measure(rig: Rig, tables: Sequence[Dataset], prior: str) -> Iterator[Measurement]:
    # A model imports LightGBM when it first needs it, and no import is to be timed.
    import_module("lightgbm")
    for table in tables:
        yield _measure_table(rig, table.with_named_columns(), prior)


def _measure_table(rig: Rig, table: Dataset, prior: str) -> Measurement:
    """Time the stream from its first row on, with every step and fit that falls due."""
    categories: set[str] = set()
    for row in table.x_train:
        categories.update(name for name, cell in row.items() if isinstance(cell, str))
    rows = [_for_the_forest(row, categories) for row in table.x_train]
    stream = list(zip(rows, table.y_train.tolist(), strict=True))
    ours = SedemClassifier(device=str(rig.device), prior=prior)
    peer = forest.ARFClassifier(seed=0, nominal_attributes=sorted(categories) or None)

    our_seconds = 0.0
    peer_seconds = 0.0
    for start in range(0, len(stream), ROWS_PER_TURN):
        turn = stream[start : start + ROWS_PER_TURN]
        our_seconds += _time_test_then_train(ours, turn)
        peer_seconds += _time_test_then_train(peer, turn)

    what = f"Predict, then learn, {table.name}"
    target = TARGET_WITH_CATEGORIES if categories else TARGET_WITH_NUMBERS_ALONE
    return Measurement(
        what if prior == "auto" else f"{what}, prior={prior}",
        "ms a row",
        1000 * our_seconds / len(stream),
        "river's adaptive random forest",
        1000 * peer_seconds / len(stream),
        at_most=target if prior == "auto" else None,
    )


def _for_the_forest(row: Row, categories: set[str]) -> Row:
    """Leave missing cells out, and make every category a string, since the forest sorts them."""
    filled = {name: cell for name, cell in row.items() if cell is not None}
    return filled | {name: str(filled[name]) for name in categories & filled.keys()}


def _time_test_then_train(model: base.Classifier, stream: Sequence[tuple[Row, Any]]) -> float:
    def test_then_train() -> None:
        for x, y in stream:
            model.predict_one(x)
            model.learn_one(x, y)

    return wall_seconds(test_then_train)
