"""Tables in time order, whose relation between columns and labels changes."""

import numpy as np

from sedem_stream.bench.scoring import accuracy, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples, as_batch

PREQUENTIAL_TRACE_POINTS = 30
LABEL_DELAY_ROWS = 100

CONSTANT_ROWS = 5000
TEST_ROWS = 1000
COLUMNS = ("early", "late", "noise0", "noise1", "noise2")


def prequential(trial: Trial, data: Dataset) -> None:
    """Each row, in the file's order, is predicted and then learned.

    Each is also predicted 100 rows sooner, as if labels came that late. With --validation only
    the first third of the rows is used.
    """
    x, y = data.x_train, data.y_train
    model = trial.new_model()
    trial.expected_samples = len(y)
    is_right = np.zeros(len(y), bool)
    is_right_when_late = np.zeros(len(y), bool)
    trial.teach(model, x[:1], y[:1])
    for row in range(1, len(y)):
        # Predicting changes no model, so one pass serves both delays.
        later_row = row + LABEL_DELAY_ROWS
        asked = [row, later_row] if later_row < len(y) else [row]
        hits = model.predict(as_batch(x[asked])).labels == y[asked]
        is_right[row] = hits[0]
        if later_row < len(y):
            is_right_when_late[later_row] = hits[1]
        trial.teach(model, x[row : row + 1], y[row : row + 1])

    for rows in np.array_split(np.arange(len(y)), min(PREQUENTIAL_TRACE_POINTS, len(y))):
        trial.trace(rows[-1] + 1, prequential=percent(is_right[rows]))
    trial.record(
        prequential=percent(is_right[1:]),
        prequential_late=percent(is_right_when_late[LABEL_DELAY_ROWS + 1 :]),
    )
    trial.record_growth(model)


def late_column(trial: Trial) -> None:
    """A column is constant for 5,000 rows, and is the only signal in the next 5,000.

    It runs twice. Before the change the labels are random, or follow a column that then turns to
    noise.
    """
    rows = max(1, round(trial.options.fraction * CONSTANT_ROWS))
    trial.expected_samples = 4 * rows
    first_signals = {"accuracy_after_no_signal": None, "accuracy_after_other": "early"}
    for figure, first_signal in first_signals.items():
        model = trial.new_model()
        trial.teach(model, *_generate_rows(trial.random, rows, first_signal))
        trial.teach(model, *_generate_rows(trial.random, rows, "late"))
        x_test, y_test = _generate_rows(trial.random, TEST_ROWS, "late")
        trial.record(**{figure: accuracy(model, x_test, y_test)})


def _generate_rows(
    random: np.random.Generator, count: int, signal: str | None
) -> tuple[Samples, Labels]:
    """Label each row by the sign of the column `signal`. `late` is 0 unless it is that column."""
    columns = random.standard_normal((len(COLUMNS), count))
    deciding = columns[COLUMNS.index(signal)] if signal else random.standard_normal(count)
    if signal != "late":
        columns[COLUMNS.index("late")] = 0
    x = np.array([dict(zip(COLUMNS, row, strict=True)) for row in columns.T.tolist()])
    return x, np.where(deciding > 0, "high", "low")
