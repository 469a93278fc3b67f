"""`sedem learn`."""

import click

from sedem_client import Client, Status
from sedem_stream.cli.options.common import source_option
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.options.input_file import FORMATS_HELP, TOPICS_HELP, InputFile, with_file
from sedem_stream.cli.output.display import sample_count, some
from sedem_stream.cli.output.notes import note, progress
from sedem_stream.cli.output.scorecard import summary
from sedem_stream.cli.output.similar_labels import note_similar_labels
from sedem_stream.ingest import Source
from sedem_stream.ingest.destination import status_if_any
from sedem_stream.ingest.upload import Upload


@click.command(epilog=f"{FORMATS_HELP} {TOPICS_HELP}")
@click.option("--again", is_flag=True, help="Also teach what the model has learned before.")
@source_option
@with_file("learn")
@with_client
def learn(client: Client, file: InputFile, again: bool, source_name: str | None) -> None:
    """Teach a model the labelled samples in PATH.

    When it is run again, it teaches only what has changed in PATH: new rows are learned, and an
    edited row replaces its sample. An interrupted run resumes. Corrections and deletions that were
    made in the model stay.
    """
    with file.open(status_if_any(client)) as source:
        upload = Upload(client, source, source_name or file.name, again=again, note=note)
        with progress("Learning", source) as advance:
            upload.run(advance)

    status = client.status()
    click.echo(
        f"Learned {sample_count(upload.learned)}. Model {client.model} holds "
        f"{status.samples_held:,}; labels: {len(status.labels):,}; experts: {len(status.experts)}."
    )
    _report_other_rows(upload)
    _note_columns(source, status, is_first_file=upload.learned == status.samples_seen)
    note_similar_labels(status.labels)
    if upload.learned:
        click.echo("\n".join(summary(status)))


def _report_other_rows(upload: Upload) -> None:
    """Say what became of the rows that were not simply learned."""
    if upload.skipped:
        click.echo(f"Skipped {upload.skipped:,} that it had already learned; --again teaches them.")
    if upload.erased:
        click.echo(f"Skipped {upload.erased:,} that were deleted from it; --again teaches them.")
    if upload.repeated:
        click.echo(f"Skipped {upload.repeated:,} that it holds with the same id, input and label.")
    if upload.replaced:
        click.echo(f"Replaced {upload.replaced:,} earlier samples.")
    if upload.removed:
        note(f"{upload.removed:,} rows of earlier runs are not in this file, and stay learned")
    if upload.sealed:
        note(f"{upload.sealed:,} ids name samples that have left the history, and stay as they are")


def _note_columns(source: Source, status: Status, *, is_first_file: bool) -> None:
    """Note the columns that the model reads in another way than the file suggests."""
    model_texts = [name for name in status.columns if status.inputs.get(name) == "text"]
    unexpected_texts = [name for name in model_texts if name not in source.text_columns]
    if unexpected_texts and is_first_file:
        names = some(map(repr, unexpected_texts))
        note(f"by its first rows, the model has chosen to read {names} as text")

    categories = [name for name in source.text_columns if status.inputs.get(name) == "category"]
    is_rebuilding = status.history and status.history.rebuilding
    if categories and not is_rebuilding:
        names = some(map(repr, categories))
        note(f"the model goes on reading {names} as categories; teach a new one")

    if status.misfits:
        note(
            f"the values of {some(status.misfits)} no longer fit those that the model began with; "
            "check their unit, or start a new model"
        )
