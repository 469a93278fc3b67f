"""`sedem relabel`, `sedem delete`, `sedem undo` and `sedem rebuild`."""

from typing import TextIO

import click

from sedem_client import Client, Receipt
from sedem_stream.cli.commands.labels import parse_label
from sedem_stream.cli.options.common import source_option
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.output.display import plain, sample_count, some

# So many ids are well inside a daemon's default limits.
IDS_PER_REQUEST = 16_384

_from_option = click.option(
    "--from",
    "file",
    type=click.File(encoding="utf-8-sig"),
    help="Read more ids from this text file, one on each line. Give - for standard input.",
)


@click.command()
@click.argument("ids", nargs=-1)
@click.option(
    "--to", "labels", multiple=True, help="Give the samples this label. Repeat it for several."
)
@click.option("--to-none", is_flag=True, help="In a multi-label model, give the samples no label.")
@_from_option
@click.option("--wait", is_flag=True, help="Wait until the model has been rebuilt.")
@source_option
@with_client
def relabel(
    client: Client,
    ids: tuple[str, ...],
    labels: tuple[str, ...],
    to_none: bool,
    file: TextIO | None,
    wait: bool,
    source_name: str | None,
) -> None:
    """Give the samples with IDS another label.

    For a table of ids and labels, use `sedem feedback`.
    """
    if bool(labels) == to_none:
        raise click.UsageError("give either --to or --to-none")
    new_labels = [parse_label(label) for label in labels]
    parts = _ids_in_parts(ids, file)
    receipts = []
    for part in parts:
        is_last = part is parts[-1]
        targets = [new_labels] * len(part)
        receipts.append(client.relabel(part, targets, wait=wait and is_last, source=source_name))
    _report("Relabelled", receipts)


@click.command()
@click.argument("ids", nargs=-1)
@_from_option
@click.option("--wait/--no-wait", default=True, help="Wait until no trace of them is left.")
@with_client
def delete(client: Client, ids: tuple[str, ...], file: TextIO | None, wait: bool) -> None:
    """Erase the samples and the waiting inputs with IDS, from the model and from the disk."""
    parts = _ids_in_parts(ids, file)
    receipts = []
    for part in parts:
        is_last = part is parts[-1]
        receipts.append(client.delete(part, wait=wait and is_last))
    _report("Deleted", receipts)


@click.command()
@click.argument("source")
@click.option(
    "--force", is_flag=True, help="Go ahead even if some of the writes have left the history."
)
@click.option("--wait/--no-wait", default=True, help="Wait until the model has been rebuilt.")
@with_client
def undo(client: Client, source: str, force: bool, wait: bool) -> None:
    """Take back every write from SOURCE, and restore what those writes replaced.

    `sedem learn` names a source after its file or topic, and `sedem sources` lists them.
    """
    receipt = client.undo(source, wait, force=force)
    changed = sample_count(receipt.edited)
    click.echo(f"Changed {changed}; the model now has {receipt.samples_seen:,}.")


@click.command()
@click.option("--preset", metavar="default|accurate|paper", help="Change to this preset.")
@click.option("--stem", metavar="NAME", help="Change to this stem from the daemon's list.")
@click.option(
    "--text-stem", metavar="NAME", help="Change to this text stem, if the model also has photos."
)
@click.option("--force", is_flag=True, help="Discard the samples that have left the history.")
@click.option("--wait/--no-wait", default=True, help="Wait until the rebuilt model answers.")
@with_client
def rebuild(
    client: Client,
    preset: str | None,
    stem: str | None,
    text_stem: str | None,
    force: bool,
    wait: bool,
) -> None:
    """Learn a model's history again, perhaps with another preset or stem."""
    client.rebuild(preset, stem, wait, text_stem=text_stem, force=force)
    if wait:
        click.echo(f"Rebuilt model {client.model}.")
    else:
        click.echo("`sedem status` shows when it is done.")


def _ids_in_parts(ids: tuple[str, ...], file: TextIO | None) -> list[list[str]]:
    """Return the distinct ids of the arguments and the file, as one list for each request."""
    try:
        lines = [line.strip() for line in file or ()]
    except UnicodeError:
        raise click.UsageError("the file of ids is not UTF-8 text") from None
    file_ids = [line for line in lines if line]
    distinct = list(dict.fromkeys([*ids, *file_ids]))
    if not distinct:
        raise click.UsageError("give some ids, or a file of them with --from")
    starts = range(0, len(distinct), IDS_PER_REQUEST)
    return [distinct[start : start + IDS_PER_REQUEST] for start in starts]


def _report(verb: str, receipts: list[Receipt]) -> None:
    """Say what was done. Fail if any id was missed, so that no script takes it for erased."""
    count = sum(receipt.edited + receipt.repeated for receipt in receipts)
    click.echo(f"{verb} {sample_count(count)}.")
    checkpoints = {name for receipt in receipts for name in receipt.checkpoints}
    if checkpoints:
        click.echo(f"These checkpoints still hold some: {some(sorted(checkpoints))}.")

    unknown = [id_ for receipt in receipts for id_ in receipt.unknown_ids]
    sealed = [id_ for receipt in receipts for id_ in receipt.sealed_ids]
    causes = []
    if unknown:
        causes.append(f"these ids are unknown: {some(unknown)}")
    if sealed:
        causes.append(
            f"these ids are too old for the history, and left as they are: {some(sealed)}"
        )
    if causes:
        raise click.ClickException(plain("; ".join(causes)).plain)
