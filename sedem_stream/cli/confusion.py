"""How often each label got each answer."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sedem_stream.cli.display import plain

# Past these many labels, counts and then names no longer fit.
MOST_COUNTED, MOST_NAMED = 30, 120


class Confusion:
    """Labels are kept as text, by which 7 and "7" are one. A single label is a set of one."""

    def __init__(self) -> None:
        self.samples = 0
        self.answers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each label, how often it was found, and which wrong ones were given in its place."""
        self.times_true = Counter[str]()
        self._times_answered = Counter[str]()
        self._wholly_right = 0

    def add(self, truths: Iterable[set[str]], predictions: Iterable[set[str]]) -> None:
        for truth, prediction in zip(truths, predictions, strict=True):
            self.samples += 1
            self._wholly_right += truth == prediction
            self.times_true.update(truth)
            self._times_answered.update(prediction)
            for label in truth:
                answers = [label] if label in prediction else sorted(prediction - truth)
                self.answers[label].update(answers)

    @property
    def labels(self) -> list[str]:
        return _in_order(self.answers)

    @property
    def accuracy(self) -> float:
        return self._wholly_right / self.samples

    @property
    def micro_f1(self) -> float | None:
        """Return None if no sample has a label, and none was given one."""
        hits = sum(answers[label] for label, answers in self.answers.items())
        mentions = self.times_true.total() + self._times_answered.total()
        return 2 * hits / mentions if mentions else None

    def recall(self, label: str) -> float:
        return self.answers[label][label] / self.times_true[label]

    def precision(self, label: str) -> float | None:
        """Return None if the label was never the answer."""
        answered = self._times_answered[label]
        return self.answers[label][label] / answered if answered else None

    def f1(self, label: str) -> float:
        mentions = self.times_true[label] + self._times_answered[label]
        return 2 * self.answers[label][label] / mentions

    def draw(self, path: Path) -> None:
        from matplotlib.figure import Figure

        rows = self.labels
        columns = rows + _in_order(set().union(*self.answers.values()).difference(rows))
        counts = np.array([[self.answers[row][column] for column in columns] for row in rows])
        shares = counts / np.array([[self.times_true[row]] for row in rows])
        side = min(4 + 0.3 * len(columns), 20)
        figure = Figure(figsize=(side + 1, side), layout="constrained")
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, label="share of the label's samples", shrink=0.7)
        axes.set(xlabel="prediction", ylabel="label", title=f"Accuracy {self.accuracy:.1%}")
        if len(columns) <= MOST_NAMED:
            turn = 90 if max(map(len, columns)) > 3 else 0
            axes.set_xticks(range(len(columns)), _names(columns), parse_math=False, rotation=turn)
            axes.set_yticks(range(len(rows)), _names(rows), parse_math=False)
        if len(columns) <= MOST_COUNTED:
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                count = str(counts[row, column])
                axes.text(column, row, count, ha="center", va="center", color=colour, size=8)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(path, dpi=150)


def _in_order(labels: Iterable[str]) -> list[str]:
    """Numbers first, and by size."""
    return sorted(labels, key=lambda text: (0, len(text), text) if text.isdigit() else (1, 0, text))


def _names(labels: list[str]) -> list[str]:
    return [plain(label).plain[:30] for label in labels]
