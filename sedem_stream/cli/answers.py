"""Asking a model about the samples of a file, for `predict` and `evaluate`."""

from collections.abc import Iterable, Iterator
from typing import Any

from sedem_client import Prediction, SedemError, Status
from sedem_stream.cli.missing_columns import MissingColumns
from sedem_stream.cli.options.model_choice import Model
from sedem_stream.cli.output.display import some
from sedem_stream.cli.output.notes import note
from sedem_stream.errors import Refusal
from sedem_stream.ingest import Source, SourceBatch
from sedem_stream.ingest.content_ids import named_batches
from sedem_stream.ingest.source import located

# A pipe may never end, so its share of unknown samples is also checked after this many.
PIPE_CHECK_SAMPLES = 256
# With so many of the longest labels, a reply still stays within the daemon's limit of 64 MiB.
MAX_REPLY_LABELS = 1 << 16


def require_label(status: Status, label: str) -> None:
    if label not in map(str, status.labels):
        raise Refusal(f"the model has no label {label!r}; it has {some(status.labels) or 'none'}")


class Answerer:
    """Asks one model about one source, and prints a note for each reason to doubt the answers."""

    def __init__(
        self,
        model: Model,
        status: Status,
        source: Source,
        *,
        role: str = "model",
        keep: bool = False,
        **predict_options: Any,
    ) -> None:
        """Prepare to ask `model`, which has the given `status`.

        Args:
            role: What the notes call the model.
            keep: Whether the inputs are to wait in the daemon for feedback.
            predict_options: Keyword arguments for the model's `predict`.
        """
        self.missing_columns = MissingColumns(status)
        self._model = model
        self._status = status
        self._source = source
        self._role = role
        self._keep = keep
        self._predict_options = predict_options
        self._samples = 0
        self._unknown_samples = 0
        self._has_noted_unknown = False

    def batches(self, max_rows: int = MAX_REPLY_LABELS) -> Iterator[SourceBatch]:
        """Read the source in batches whose answers each fit in one reply."""
        batches = named_batches(self._source, note) if self._keep else self._source.batches()
        top_k = self._predict_options.get("top_k", 1)
        fitting_rows = max(MAX_REPLY_LABELS // top_k, 1)
        return _split(batches, min(fitting_rows, max_rows))

    def answer(self, batch: SourceBatch) -> Prediction:
        ids = batch.names if self._keep else None
        try:
            answers = self._model.predict(batch.x, ids=ids, **self._predict_options)
        except (Refusal, SedemError) as error:
            raise Refusal(located(str(error), batch)) from error
        if not self._samples:
            self._note_if_prior_is_recent()
        self._samples += len(batch)
        self._unknown_samples += int(answers.unknown.sum())
        self.missing_columns.add(batch.x)
        is_pipe = self._source.total is None
        if is_pipe and self._samples >= PIPE_CHECK_SAMPLES:
            self._note_if_mostly_unknown()
        return answers

    def finish(self) -> None:
        """Print the notes that had to wait for the last answer."""
        if empty := self.missing_columns.unreported:
            note(
                f"no row has a value in {some(map(repr, empty))}, "
                f"which the {self._role} has learned from"
            )
        self._note_if_mostly_unknown()

    def _note_if_prior_is_recent(self) -> None:
        has_many_rows = (self._source.total or 0) > 1
        uses_own_prior = not self._predict_options.get("prior")
        if has_many_rows and uses_own_prior and self._status.prior == "recent":
            note(
                f"the {self._role}'s prior is recent, so each row is answered as if it were the "
                "stream's next; for other rows, add --prior observed"
            )

    def _note_if_mostly_unknown(self) -> None:
        if self._unknown_samples > self._samples / 2 and not self._has_noted_unknown:
            self._has_noted_unknown = True
            note(
                f"most samples are unknown to the {self._role} ({self._unknown_samples:,} of "
                f"{self._samples:,}), so its answers are guesses; check the model's name, and the "
                "input's columns and units"
            )


def _split(batches: Iterable[SourceBatch], max_rows: int) -> Iterator[SourceBatch]:
    for batch in batches:
        for start in range(0, len(batch), max_rows):
            end = min(start + max_rows, len(batch))
            yield batch.take(range(start, end))
