"""A model's answers to a file, for `predict` and `evaluate`."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import click

from sedem_client import Client, Prediction, SedemError, Status
from sedem_stream.cli.display import some
from sedem_stream.cli.files import located, note
from sedem_stream.errors import Refusal
from sedem_stream.ingest import Source, SourceBatch
from sedem_stream.ingest.content_ids import sample_id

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


def answers_to(
    client: Client,
    source: Source,
    prior: str | None,
    *,
    keep: bool = False,
    most_rows: int = MOST_CANDIDATES,
    **wanted: Any,
) -> Iterator[tuple[SourceBatch, Prediction]]:
    """Notes it when most samples are unknown to the model. `wanted` is for `Client.predict`."""
    samples = unknown = 0
    is_noted = False
    batches = _named(source) if keep else source.batches()
    most_rows = max(min(MOST_CANDIDATES // wanted.get("top_k", 1), most_rows), 1)
    for batch in _cut(batches, most_rows):
        try:
            ids = batch.names if keep else None
            answers = client.predict(batch.x, prior=prior, ids=ids, **wanted)
        except SedemError as error:
            raise Refusal(located(str(error), batch)) from error
        if not (samples or prior) and (source.total or 0) > 1 and client.status().prior == "recent":
            note(
                "the model's prior is recent, so each row is answered as if it were the stream's "
                "next; for other rows, add --prior observed"
            )
        yield batch, answers
        samples, unknown = samples + len(batch.ids), unknown + int(answers.unknown.sum())
        if source.total is None and samples >= PIPE_SAMPLES and not is_noted:
            is_noted = _note_if_unknown(unknown, samples)
    if not is_noted:
        _note_if_unknown(unknown, samples)


def _cut(batches: Iterable[SourceBatch], most_rows: int) -> Iterator[SourceBatch]:
    for batch in batches:
        rows = range(len(batch))
        for start in rows[::most_rows]:
            yield batch.take(rows[start : start + most_rows])


def _named(source: Source) -> Iterator[SourceBatch]:
    """A sample with no id is named by its content."""
    for number, batch in enumerate(source.batches()):
        if not number and source.is_numbered and any(batch.names):
            note(
                "the ids look like row numbers; if another file uses the same ones while these "
                "wait, it takes their place. --ignore id names the rows by their content"
            )
        named = zip(batch.names, batch.x, strict=True)
        yield from replace(batch, names=[n or sample_id(x) for n, x in named]).without_repeats()


def _note_if_unknown(unknown: int, samples: int) -> bool:
    if is_most := 2 * unknown > samples:
        note(
            f"most samples are unknown to the model ({unknown:,} of {samples:,}), so its answers "
            "are guesses; check the model's name, and the input's columns and units"
        )
    return is_most
