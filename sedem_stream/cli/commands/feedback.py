"""`sedem feedback`."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import click
import grpc

from sedem_client import Client, Label, Receipt, SedemError
from sedem_client.targets import mapped
from sedem_stream.cli.options.common import source_option
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.options.input_file import InputFile, with_file
from sedem_stream.cli.output.display import sample_count, some
from sedem_stream.cli.output.notes import note, progress
from sedem_stream.cli.output.similar_labels import note_similar_labels
from sedem_stream.errors import Refusal
from sedem_stream.ingest import SourceBatch
from sedem_stream.ingest.source import located
from sedem_stream.notation.csv_cells import FORMULA

EXAMPLE_IDS = 3


@dataclass
class _Totals:
    """What has become of the labels that were sent."""

    sent: int = 0
    amended: int = 0
    repeated: int = 0
    not_found: int = 0
    example_ids: list[str] = field(default_factory=list)
    """The first few of the ids that were not found."""

    @property
    def learned(self) -> int:
        return self.sent - self.amended - self.repeated - self.not_found

    def add(self, receipt: Receipt) -> None:
        not_found = [*receipt.expired_ids, *receipt.sealed_ids]
        self.amended += receipt.edited
        self.repeated += receipt.repeated
        self.not_found += len(not_found)
        self.example_ids = [*self.example_ids, *not_found][:EXAMPLE_IDS]


@click.command()
@source_option
@with_file("feedback")
@with_client
def feedback(client: Client, file: InputFile, source_name: str | None) -> None:
    """Teach the labels of waiting inputs, such as those of `predict --keep`.

    PATH is a table of ids and labels, or a folder of the photos or text files, sorted by label. An
    id that has been labelled before takes its new label.
    """
    totals = _Totals()
    with file.open(client.status()) as source, progress("Teaching", source) as advance:
        for batch in source.batches():
            for part in batch.split_at_repeated_names():
                for receipt in _send(client, part, source_name or file.name):
                    totals.add(receipt)
            totals.sent += len(batch)
            advance(len(batch))

    examples = some(totals.example_ids)
    cause = f"no waiting input and no sample in the history has the id, such as {examples}"
    if totals.not_found == totals.sent:
        raise Refusal(f"nothing was learned: {cause}. `sedem predict --keep` keeps inputs")
    click.echo(
        f"Learned {sample_count(totals.learned)}; amended {totals.amended:,}; "
        f"{totals.repeated:,} had that label already."
    )
    note_similar_labels(client.status().labels)
    if totals.not_found:
        note(f"left out {totals.not_found:,} of {totals.sent:,}: {cause}")


def _send(client: Client, batch: SourceBatch, source_name: str) -> Iterator[Receipt]:
    """Send a batch's labels, in halves if their inputs are more than one call may label."""
    ids = [_unescaped(name) for name in batch.names]
    labels = [mapped(target, _unescaped) for target in batch.labels if target is not None]
    try:
        yield client.feedback(ids, labels, source=source_name)
    except SedemError as error:
        if error.code != grpc.StatusCode.RESOURCE_EXHAUSTED or len(batch) == 1:
            raise Refusal(located(str(error), batch)) from error
        half = len(batch) // 2
        yield from _send(client, batch.take(range(half)), source_name)
        yield from _send(client, batch.take(range(half, len(batch))), source_name)


def _unescaped(cell: Label) -> Label:
    """Remove the apostrophe that our own CSV puts before a cell that looks like a formula."""
    if isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell[1:]):
        return cell[1:]
    return cell
