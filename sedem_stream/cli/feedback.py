"""`sedem feedback`."""

from collections.abc import Iterator

import click
import grpc

from sedem_client import Client, Label, Receipt, SedemError
from sedem_client.targets import mapped
from sedem_stream.cli.display import some
from sedem_stream.cli.files import note, progress, with_source
from sedem_stream.cli.options import source_option
from sedem_stream.cli.similar_labels import describe, similar_labels
from sedem_stream.errors import Refusal
from sedem_stream.ingest import Source, SourceBatch
from sedem_stream.ingest.source import located
from sedem_stream.notation.csv_cells import FORMULA

NOTED_IDS = 3


@click.command()
@source_option
@with_source
def feedback(client: Client, source: Source, source_name: str) -> None:
    """Teach the labels of inputs that wait under their ids, as after `predict --keep`.

    PATH is a table of ids and labels, or a folder of the photos or text files, sorted by label. An
    id that has been labelled before takes its new label.
    """
    given = amended = repeated = lost = 0
    examples: list[str] = []
    with progress("Teaching", source) as advance:
        for batch in source.batches():
            for part in batch.without_repeats():
                for receipt in _send(client, part, source_name):
                    gone = [*receipt.expired_ids, *receipt.sealed_ids]
                    examples += gone[: NOTED_IDS - len(examples)]
                    amended, repeated = amended + receipt.edited, repeated + receipt.repeated
                    lost += len(gone)
            given += len(batch)
            advance(len(batch))

    missing = f"no waiting input and no sample in the history has the id, such as {some(examples)}"
    if lost == given:
        raise Refusal(f"nothing was learned: {missing}. `sedem predict --keep` keeps inputs")
    click.echo(
        f"Learned {given - amended - repeated - lost:,} samples; amended {amended:,}; "
        f"{repeated:,} had that label already."
    )
    if groups := similar_labels(client.status().labels):
        note(f"{describe(groups)}; `sedem rename` merges two")
    if lost:
        note(f"left out {lost:,} of {given:,}: {missing}")


def _send(client: Client, batch: SourceBatch, source: str) -> Iterator[Receipt]:
    """In halves, if the waiting inputs are more than one call may label."""
    ids = list(map(_unescaped, batch.names))
    labels = [mapped(target, _unescaped) for target in batch.labels if target is not None]
    try:
        yield client.feedback(ids, labels, source=source)
    except SedemError as error:
        if error.code != grpc.StatusCode.RESOURCE_EXHAUSTED or len(batch) == 1:
            raise Refusal(located(str(error), batch)) from error
        half = len(batch) // 2
        yield from _send(client, batch.take(range(half)), source)
        yield from _send(client, batch.take(range(half, len(batch))), source)


def _unescaped(cell: Label) -> Label:
    """Without the mark that kept a spreadsheet from running it, in a file that we printed."""
    is_marked = isinstance(cell, str) and cell.startswith("'") and FORMULA.match(cell[1:])
    return str(cell)[1:] if is_marked else cell
