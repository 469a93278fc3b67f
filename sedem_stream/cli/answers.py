"""A model's answers to a file, for `predict` and `evaluate`."""

from collections.abc import Iterable, Iterator
from typing import Any

import click

from sedem_client import Prediction, SedemError, Status
from sedem_stream.cli.display import some
from sedem_stream.cli.files import note
from sedem_stream.cli.model_choice import Model
from sedem_stream.errors import Refusal
from sedem_stream.ingest import Source, SourceBatch
from sedem_stream.ingest.content_ids import named_batches
from sedem_stream.ingest.source import located

# A pipe may never end, so it is also judged after this many samples.
PIPE_SAMPLES = 256
# The labels in one reply. Even the longest labels then stay within the daemon's limit of 64 MiB.
MOST_CANDIDATES = 1 << 16

prior_option = click.option(
    "--prior",
    type=click.Choice(["equal", "observed"]),
    help="Take all labels to be equally likely, or as common as they have been. "
    "By default, the model's own prior.",
)


def require_label(status: Status, label: str) -> None:
    if label not in map(str, status.labels):
        raise Refusal(f"the model has no label {label!r}; it has {some(status.labels) or 'none'}")


class Answerer:
    """Asks one model about one source, and notes what should make a user doubt the answers."""

    def __init__(
        self,
        model: Model,
        source: Source,
        prior: str | None,
        *,
        role: str = "model",
        keep: bool = False,
        **wanted: Any,
    ) -> None:
        """The notes call the model by its `role`. With `keep`, the inputs wait for feedback.

        `wanted` is for the model's `predict`.
        """
        self._model, self._source, self._keep = model, source, keep
        self._prior, self._role, self._wanted = prior, role, wanted
        self._samples = self._unknown = 0
        self._is_noted = False

    def batches(self, most_rows: int = MOST_CANDIDATES) -> Iterator[SourceBatch]:
        """Read the source in batches whose answers each fit in one reply."""
        batches = named_batches(self._source, note) if self._keep else self._source.batches()
        fitting_rows = max(MOST_CANDIDATES // self._wanted.get("top_k", 1), 1)
        return _cut(batches, min(fitting_rows, most_rows))

    def answer(self, batch: SourceBatch) -> Prediction:
        ids = batch.names if self._keep else None
        try:
            answers = self._model.predict(batch.x, prior=self._prior, ids=ids, **self._wanted)
        except (Refusal, SedemError) as error:
            raise Refusal(located(str(error), batch)) from error
        if not self._samples:
            self._note_if_recent()
        self._samples += len(batch)
        self._unknown += int(answers.unknown.sum())
        if self._source.total is None and self._samples >= PIPE_SAMPLES:
            self._note_if_unknown()
        return answers

    def finish(self) -> None:
        """Give any note that had to wait for the last answer."""
        self._note_if_unknown()

    def _note_if_recent(self) -> None:
        has_many_rows = (self._source.total or 0) > 1
        if has_many_rows and not self._prior and self._model.status().prior == "recent":
            note(
                f"the {self._role}'s prior is recent, so each row is answered as if it were the "
                "stream's next; for other rows, add --prior observed"
            )

    def _note_if_unknown(self) -> None:
        if 2 * self._unknown > self._samples and not self._is_noted:
            self._is_noted = True
            note(
                f"most samples are unknown to the {self._role} ({self._unknown:,} of "
                f"{self._samples:,}), so its answers are guesses; check the model's name, and the "
                "input's columns and units"
            )


def _cut(batches: Iterable[SourceBatch], most_rows: int) -> Iterator[SourceBatch]:
    for batch in batches:
        rows = range(len(batch))
        for start in rows[::most_rows]:
            yield batch.take(rows[start : start + most_rows])
