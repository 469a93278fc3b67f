"""`sedem learn`."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import click

from sedem_client import Client, Receipt, SedemError
from sedem_stream.cli.baseline import Scorecard
from sedem_stream.cli.display import some
from sedem_stream.cli.files import FORMATS, located, note, progress, with_source
from sedem_stream.cli.similar_labels import describe, similar_labels
from sedem_stream.errors import Refusal
from sedem_stream.ingest import Photos, Source, SourceBatch

# These see a photo as a few dozen pixels a side, and know nothing of the world.
UNTRAINED_STEMS = ("patches", "mirrored", "pixels")


@dataclass
class UploadProgress:
    advance: Callable[[int], None]
    learned: int = 0
    skipped: int = 0
    scorecard: Scorecard = field(default_factory=Scorecard)
    _in_flight: deque[SourceBatch] = field(default_factory=deque)

    def sending(self, batches: Iterable[SourceBatch]) -> Iterator[tuple[Any, Any]]:
        for batch in batches:
            self._in_flight.append(batch)
            yield batch.x, batch.labels

    def count(self, receipt: Receipt) -> None:
        batch = self._in_flight.popleft()
        self.advance(rows := len(batch.ids))
        if receipt.duplicate:
            self.skipped += rows
            return
        self.learned += rows
        self.scorecard.add(batch)
        if receipt.new_columns:
            note(f"the model has gained the columns {some(receipt.new_columns)}")

    def explain(self, error: Exception) -> str:
        cause, done = re.sub(r"^batch \d+: ", "", str(error)), self.learned + self.skipped
        if isinstance(error, SedemError) and self._in_flight:
            cause = located(cause, self._in_flight[0])
        return f"{done:,} samples are learned, but among the next, {cause}" if done else cause


@click.command(epilog=FORMATS)
@click.option("--again", is_flag=True, help="Also teach what the model has learned before.")
@with_source
def learn(client: Client, source: Source, again: bool) -> None:
    """Teach a model the labelled samples in PATH.

    Run again, it skips what it has taught: an interrupted run resumes, and of a table or a folder
    that has grown, only the new samples are taught.
    """
    with progress("Learning", source) as advance:
        upload = UploadProgress(advance)
        try:
            for name, batches in source.producer_streams():
                client.learn_stream(
                    upload.sending(batches),
                    on_receipt=upload.count,
                    producer=None if again else name,
                )
        except (SedemError, Refusal) as error:
            raise Refusal(upload.explain(error)) from error

    status = client.status()
    click.echo(
        f"Learned {upload.learned:,} samples. Model {client.model} has seen "
        f"{status.samples_seen:,}; labels: {len(status.labels):,}; experts: {len(status.experts)}."
    )
    if upload.skipped:
        click.echo(f"Skipped {upload.skipped:,} that it had already learned; --again teaches them.")
    if status.misfits:
        note(
            f"the values of {some(status.misfits)} no longer fit those that the model began with; "
            "check their unit, or start a new model"
        )
    if groups := similar_labels(status.labels):
        note(f"{describe(groups)}; `sedem rename` merges two")
    if isinstance(source, Photos) and upload.learned:
        _suggest_stem(client)
    if upload.learned:
        click.echo("\n".join(upload.scorecard.report(client, status)))


def _suggest_stem(client: Client) -> None:
    if any(m.name == client.model and m.stem in UNTRAINED_STEMS for m in client.list_models()):
        note(
            "photos are learned far better through a pretrained stem: "
            "start the daemon with `--stem resnet18`, and teach a new model"
        )
