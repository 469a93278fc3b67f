"""The rows that `sedem predict` prints."""

import sys
from dataclasses import asdict, dataclass
from typing import Any

from numpy.typing import NDArray

from sedem_client import Answers, Prediction
from sedem_stream.cli.evaluation.probabilities import DECIMALS, probabilities_of
from sedem_stream.cli.output.rows import RowPrinter
from sedem_stream.ingest import Source, SourceBatch

# In JSON these three are lists of objects. In CSV each key of each object has a numbered column.
CSV_HEADINGS = {
    "top": {"label": "prediction_{}", "confidence": "confidence_{}"},
    "similar": {"id": "similar_{}", "label": "similar_{}_label", "similarity": "similarity_{}"},
    "reasons": {"column": "reason_{}", "weight": "reason_{}_weight", "value": "reason_{}_value"},
}


@dataclass(frozen=True)
class PredictionColumns:
    """The optional columns that the user has asked for."""

    top_k: int
    similar: int
    reasons: int
    probability_label: str | None
    with_ids: bool


class PredictionPrinter:
    """Prints one row for each sample of a source, with the model's answer."""

    def __init__(self, source: Source, columns: PredictionColumns, *, as_json: bool) -> None:
        self._source = source
        self._wanted = columns
        self._as_json = as_json
        self._printer = RowPrinter(as_json)
        self._list_lengths: dict[str, int] = {}

    def print(self, batch: SourceBatch, answers: Prediction, resolved: Answers | None) -> None:
        """Print a batch's rows. With a teacher, `resolved` has the final answers."""
        if not self._list_lengths:
            # The first answer fixes the CSV header, even if the model gains labels later.
            self._list_lengths = {
                "top": min(len(answers.top_labels[0]), self._wanted.top_k),
                "similar": self._wanted.similar,
                "reasons": self._wanted.reasons,
            }
        columns = self._columns(batch, answers, resolved)
        for cells in zip(*columns.values(), strict=True):
            row = dict(zip(columns, cells, strict=True))
            self._printer.print(row if self._as_json else self._flattened(row))
        sys.stdout.flush()

    def _columns(
        self, batch: SourceBatch, answers: Prediction, resolved: Answers | None
    ) -> dict[str, Any]:
        wanted = self._wanted
        columns: dict[str, Any] = {self._source.id_heading: batch.ids}
        if wanted.with_ids:
            columns["id"] = batch.names
        columns["prediction"] = resolved.labels if resolved else answers.labels
        columns["confidence"] = _rounded(answers.confidences)
        columns["novelty"] = _rounded(answers.novelty)
        columns["unknown"] = answers.unknown.tolist()
        if self._source.has_labels:
            columns["label"] = batch.labels
        if resolved:
            columns["answered_by"] = resolved.answered_by
        if wanted.probability_label is not None:
            probabilities = probabilities_of([wanted.probability_label], answers)
            columns["probability"] = _rounded(probabilities[:, 0])
        if wanted.top_k > 1:
            columns["top"] = _top_labels(answers, wanted.top_k)
        if wanted.similar:
            columns["similar"] = [list(map(_as_object, row)) for row in answers.similar]
        if wanted.reasons:
            columns["reasons"] = [list(map(_as_object, row)) for row in answers.reasons]
        return columns

    def _flattened(self, row: dict[str, Any]) -> dict[str, Any]:
        """Spread a row's lists over numbered columns, which are empty where a list is short."""
        cells = {name: cell for name, cell in row.items() if name not in CSV_HEADINGS}
        for name, headings in CSV_HEADINGS.items():
            entries = row.get(name, [])
            # The likeliest label is already in `prediction` and `confidence`.
            start = 1 if name == "top" else 0
            for index in range(start, self._list_lengths[name]):
                entry = entries[index] if index < len(entries) else {}
                for key, heading in headings.items():
                    cells[heading.format(index + 1)] = entry.get(key)
        return cells


def _top_labels(answers: Prediction, top_k: int) -> list[list[dict[str, Any]]]:
    all_confidences = _rounded(answers.top_probabilities[:, :top_k])
    rows = []
    for labels, confidences in zip(answers.top_labels, all_confidences, strict=True):
        pairs = zip(labels[:top_k], confidences, strict=True)
        rows.append([{"label": label, "confidence": confidence} for label, confidence in pairs])
    return rows


def _rounded(values: NDArray[Any]) -> Any:
    return values.astype(float).round(DECIMALS).tolist()


def _as_object(result: Any) -> dict[str, Any]:
    """Return a dataclass's fields, with its floats rounded."""
    fields = asdict(result)
    for name, value in fields.items():
        if isinstance(value, float):
            fields[name] = round(value, DECIMALS)
    return fields
