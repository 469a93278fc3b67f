"""`sedem learn`."""

import click

from sedem_client import Client
from sedem_stream.cli.display import some
from sedem_stream.cli.files import FORMATS, TOPICS, note, progress, with_source
from sedem_stream.cli.options import source_option
from sedem_stream.cli.scorecard import summary
from sedem_stream.cli.similar_labels import describe, similar_labels
from sedem_stream.ingest import Source
from sedem_stream.ingest.upload import Upload


@click.command(epilog=f"{FORMATS} {TOPICS}")
@click.option("--again", is_flag=True, help="Also teach what the model has learned before.")
@source_option
@with_source
def learn(client: Client, source: Source, again: bool, source_name: str) -> None:
    """Teach a model the labelled samples in PATH.

    Run again, it teaches only what has changed in PATH: new rows are learned, and an edited row
    replaces its sample. An interrupted run resumes. Corrections and deletions stay.
    """
    upload = Upload(client, source, source_name, again=again, note=note)
    with progress("Learning", source) as advance:
        upload.run(advance)

    status = client.status()
    click.echo(
        f"Learned {upload.learned:,} samples. Model {client.model} holds "
        f"{status.samples_held:,}; labels: {len(status.labels):,}; experts: {len(status.experts)}."
    )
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
    texts = [name for name in status.columns if status.inputs.get(name) == "text"]
    found = [name for name in texts if name not in source.text_columns]
    if found and upload.learned == status.samples_seen:
        note(f"by its first rows, the model has chosen to read {some(map(repr, found))} as text")
    unread = [name for name in source.text_columns if status.inputs.get(name) == "category"]
    if unread and not (status.history and status.history.rebuilding):
        note(f"the model goes on reading {some(map(repr, unread))} as categories; teach a new one")
    if status.misfits:
        note(
            f"the values of {some(status.misfits)} no longer fit those that the model began with; "
            "check their unit, or start a new model"
        )
    if groups := similar_labels(status.labels):
        note(f"{describe(groups)}; `sedem rename` merges two")
    if upload.learned:
        click.echo("\n".join(summary(status)))
