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
    """Labels are kept as text, by which 7 and "7" are one."""

    def __init__(self) -> None:
        self.answers: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._times_answered = Counter[str]()

    def add(self, labels: Iterable[object], predictions: Iterable[object]) -> None:
        for label, prediction in zip(labels, predictions, strict=True):
            self.answers[str(label)][str(prediction)] += 1
            self._times_answered[str(prediction)] += 1

    @property
    def labels(self) -> list[str]:
        return _in_order(self.answers)

    @property
    def samples(self) -> int:
        return sum(answers.total() for answers in self.answers.values())

    @property
    def accuracy(self) -> float:
        return sum(answers[label] for label, answers in self.answers.items()) / self.samples

    def recall(self, label: str) -> float:
        return self.answers[label][label] / self.answers[label].total()

    def precision(self, label: str) -> float | None:
        """Return None if the label was never the answer."""
        answered = self._times_answered[label]
        return self.answers[label][label] / answered if answered else None

    def f1(self, label: str) -> float:
        answers = self.answers[label]
        return 2 * answers[label] / (answers.total() + self._times_answered[label])

    def draw(self, path: Path) -> None:
        from matplotlib.figure import Figure

        rows = self.labels
        columns = rows + _in_order(set().union(*self.answers.values()).difference(rows))
        counts = np.array([[self.answers[row][column] for column in columns] for row in rows])
        shares = counts / counts.sum(1, keepdims=True)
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
