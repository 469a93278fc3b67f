"""A model's own scorecard in words, compared with always guessing the commonest label."""

import math

from rich.table import Table

from sedem_client import Status
from sedem_stream.cli.output.display import percent, table

# A lead of fewer standard errors arises by chance about once in 40 times.
SIGNIFICANT_STANDARD_ERRORS = 2
LABELS_SHOWN = 30
NOT_MEASURED = "It has not been measured yet."


def why_missing(status: Status, figure: str) -> str:
    """Return the model's reason for lacking a figure, given the figure's name in Status."""
    return status.missing.get(figure, NOT_MEASURED)


def summary(status: Status) -> list[str]:
    """Return a line with the accuracy, and perhaps another that says what to make of it."""
    accuracy = status.prequential_accuracy
    if accuracy is None or not status.samples_held:
        return [f"Accuracy: not known. {why_missing(status, 'prequential_accuracy')}"]
    if status.multi_label:
        return [
            f"F1: micro {percent(status.micro_f1)}, macro {percent(status.macro_f1)}, on "
            f"{status.samples_scored:,} samples, each answered as if it had not been learned. "
            f"All of a sample's labels are right in {percent(accuracy)}."
        ]
    commonest = max(status.labels, key=status.labels.__getitem__)
    baseline = status.labels[commonest] / status.samples_held
    line = (
        f"Accuracy: {percent(accuracy)} on {status.samples_scored:,} samples, each answered as if "
        f"it had not been learned. Always guessing {commonest!r}: {percent(baseline)}."
    )
    remark = _comparison_with_guessing(status, accuracy, baseline)
    return [line, remark] if remark else [line]


def label_table(status: Status) -> Table:
    """Lay out each label's recall and precision, or those of the weakest if there are many."""
    labels = list(status.labels)
    if len(labels) > LABELS_SHOWN:
        labels = status.weakest_labels(LABELS_SHOWN)
    rows = [
        (
            label,
            f"{status.labels[label]:,}",
            _share_of(status.recalls.get(label), status.recall_counts.get(label)),
            _share_of(status.precisions.get(label), status.precision_counts.get(label)),
        )
        for label in labels
    ]
    result = table(["label", "samples", "recall", "precision"], rows)
    if len(labels) < len(status.labels):
        result.caption = f"the weakest of {len(status.labels):,}; --json lists all"
    return result


def _share_of(share: float | None, count: int | None) -> str:
    return f"{percent(share)} of {count:,}" if count else percent(share)


def _comparison_with_guessing(status: Status, accuracy: float, baseline: float) -> str | None:
    """Return a remark unless the accuracy is clearly above the baseline's."""
    if baseline == 1:
        return "With one label, the two cannot be compared."
    standard_error = math.sqrt(baseline * (1 - baseline) / max(status.samples_scored, 1))
    if accuracy > baseline + SIGNIFICANT_STANDARD_ERRORS * standard_error:
        return None
    if _tells_labels_apart(status):
        return (
            f"It does tell the labels apart: their mean recall is "
            f"{percent(status.retained_accuracy)}, where guessing gives "
            f"{percent(1 / len(status.recalls))}."
        )
    chance = ", but for chance" if accuracy > baseline else ""
    return f"That is no better than guessing{chance}. Check the labels and the inputs, or add more."


def _tells_labels_apart(status: Status) -> bool:
    """Say whether the mean recall beats guessing.

    Where one label is nearly all of the stream, a good model may gain no accuracy on it.
    """
    label_count = len(status.recalls)
    if label_count < 2 or status.retained_accuracy is None:
        return False
    variance = 0.0
    for label, recall in status.recalls.items():
        count = status.recall_counts.get(label, 0)
        # Agresti and Caffo's added hit and miss keep a recall of 0 or 1 from looking certain.
        smoothed = (recall * count + 1) / (count + 2)
        variance += smoothed * (1 - smoothed) / (count + 2)
    standard_error = math.sqrt(variance) / label_count
    return status.retained_accuracy > 1 / label_count + SIGNIFICANT_STANDARD_ERRORS * standard_error
