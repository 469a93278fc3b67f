"""The confusion matrix, its figures and its picture."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sedem_stream.cli.output.display import plain

# With more labels than these, first the cells' counts and then the axes' names no longer fit.
MAX_LABELS_WITH_COUNTS = 30
MAX_LABELS_WITH_NAMES = 120
MAX_NAME_CHARACTERS = 30


class ConfusionMatrix:
    """How often each true label got each answer.

    Labels are kept as text, so 7 and "7" are the same. A single label is a set of one.
    """

    def __init__(self) -> None:
        self.samples = 0
        self.counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each true label, how often it was found, and what was predicted when it was not."""
        self.support = Counter[str]()
        """How many samples truly have each label."""
        self._times_predicted = Counter[str]()
        self._exact_matches = 0

    def add(self, truths: Iterable[set[str]], predictions: Iterable[set[str]]) -> None:
        for truth, prediction in zip(truths, predictions, strict=True):
            self.samples += 1
            self._exact_matches += truth == prediction
            self.support.update(truth)
            self._times_predicted.update(prediction)
            for label in truth:
                answers = [label] if label in prediction else sorted(prediction - truth)
                self.counts[label].update(answers)

    @property
    def labels(self) -> list[str]:
        return sorted(self.counts, key=_numbers_first)

    @property
    def accuracy(self) -> float:
        return self._exact_matches / self.samples

    @property
    def micro_f1(self) -> float | None:
        """The F1 over all labels, or None if no sample has a label and none was predicted."""
        true_positives = sum(counts[label] for label, counts in self.counts.items())
        occurrences = self.support.total() + self._times_predicted.total()
        return 2 * true_positives / occurrences if occurrences else None

    def recall(self, label: str) -> float:
        return self.counts[label][label] / self.support[label]

    def precision(self, label: str) -> float | None:
        """Return the label's precision, or None if the label was never predicted."""
        predicted = self._times_predicted[label]
        return self.counts[label][label] / predicted if predicted else None

    def f1(self, label: str) -> float:
        occurrences = self.support[label] + self._times_predicted[label]
        return 2 * self.counts[label][label] / occurrences

    def draw(self, path: Path) -> None:
        """Save the matrix as a picture, with a row for each true label."""
        from matplotlib.figure import Figure

        rows = self.labels
        predicted = set[str]().union(*self.counts.values())
        columns = rows + sorted(predicted.difference(rows), key=_numbers_first)
        counts = np.array([[self.counts[row][column] for column in columns] for row in rows])
        shares = counts / np.array([[self.support[row]] for row in rows])

        side_inches = min(4 + 0.3 * len(columns), 20)
        figure = Figure(figsize=(side_inches + 1, side_inches), layout="constrained")
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        figure.colorbar(image, label="share of the label's samples", shrink=0.7)
        axes.set(xlabel="prediction", ylabel="label", title=f"Accuracy {self.accuracy:.1%}")
        if len(columns) <= MAX_LABELS_WITH_NAMES:
            degrees = 90 if max(map(len, columns)) > 3 else 0
            axes.set_xticks(
                range(len(columns)), _names(columns), parse_math=False, rotation=degrees
            )
            axes.set_yticks(range(len(rows)), _names(rows), parse_math=False)
        if len(columns) <= MAX_LABELS_WITH_COUNTS:
            for row, column in np.argwhere(counts):
                colour = "white" if shares[row, column] > 0.5 else "black"
                count = str(counts[row, column])
                axes.text(column, row, count, ha="center", va="center", color=colour, size=8)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(path, dpi=150)


def _numbers_first(label: str) -> tuple[int, int, str]:
    """Return a sort key that puts numbers first, in order of size, and then words."""
    return (0, len(label), label) if label.isdigit() else (1, 0, label)


def _names(labels: list[str]) -> list[str]:
    return [plain(label).plain[:MAX_NAME_CHARACTERS] for label in labels]
