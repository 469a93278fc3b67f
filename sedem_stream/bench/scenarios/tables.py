"""Tables in time order, whose meaning moves."""

import numpy as np

from sedem_stream.bench.scoring import accuracy, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples, as_batch

PREQUENTIAL_STOPS = 30
LABEL_DELAY = 100

CONSTANT_ROWS, TEST_ROWS, NOISE_COLUMNS = 5000, 1000, 3


def prequential(trial: Trial, data: Dataset) -> None:
    """Each row, in the file's order, is predicted and then learned.

    Each is also predicted 100 rows sooner, as if labels came that late. With --validation only
    the first third of the rows is used.
    """
    x, y = data.x_train, data.y_train
    model = trial.new_model()
    trial.expect(len(y))
    right, right_late = np.zeros((2, len(y)), bool)
    for at in range(len(y)):
        if at:
            # Predicting changes no model, so one pass serves both delays.
            asked = slice(at, at + LABEL_DELAY + 1, LABEL_DELAY)
            hits = model.predict(as_batch(x[asked])).labels == y[asked]
            right[at], right_late[asked][1:] = hits[0], hits[1:]
        trial.teach(model, x[at : at + 1], y[at : at + 1])
    for rows in np.array_split(np.arange(len(y)), min(PREQUENTIAL_STOPS, len(y))):
        trial.trace(rows[-1] + 1, prequential=percent(right[rows]))
    trial.record(
        prequential=percent(right[1:]), prequential_late=percent(right_late[LABEL_DELAY + 1 :])
    )
    trial.record_growth(model)


def late_column(trial: Trial) -> None:
    """A column is constant for 5,000 rows, and the only signal in the next 5,000.

    It runs twice. Before the change the labels are random, or follow a column that then turns to
    noise.
    """
    rows = max(1, round(trial.protocol.fraction * CONSTANT_ROWS))

    def generate(count: int, signal: str | None) -> tuple[Samples, Labels]:
        names = ["early", "late", *(f"noise{n}" for n in range(NOISE_COLUMNS))]
        cells = dict(zip(names, trial.random.standard_normal((len(names), count)), strict=True))
        deciding = cells[signal] if signal else trial.random.standard_normal(count)
        if signal != "late":
            cells["late"] = np.zeros(count)
        table = np.column_stack(list(cells.values())).tolist()
        x = np.array([dict(zip(names, row, strict=True)) for row in table])
        return x, np.where(deciding > 0, "high", "low")

    trial.expect(4 * rows)
    for figure, signal in [("accuracy_after_no_signal", None), ("accuracy_after_other", "early")]:
        model = trial.new_model()
        trial.teach(model, *generate(rows, signal))
        trial.teach(model, *generate(rows, "late"))
        trial.record(**{figure: accuracy(model, *generate(TEST_ROWS, "late"))})
