"""`sedem relabel`, `sedem delete`, `sedem undo` and `sedem rebuild`."""

from typing import TextIO

import click

from sedem_client import Client, Receipt
from sedem_stream.cli.display import plain, some
from sedem_stream.cli.labels import label_argument
from sedem_stream.cli.options import source_option, with_client

# Ids in one request, well inside a daemon's default limits.
PART = 16_384

_from_option = click.option(
    "--from",
    "file",
    type=click.File(encoding="utf-8-sig"),
    help="A text file with more ids, one a line; - is standard input.",
)


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--to", "labels", multiple=True, help="The right label. Repeat it for several.")
@click.option("--to-none", is_flag=True, help="For a multi-label model: no label is right.")
@_from_option
@click.option("--wait", is_flag=True, help="Return only once the model has been rebuilt.")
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
    """Give the samples with IDS another label. For a table of ids and labels, see `feedback`."""
    if bool(labels) == to_none:
        raise click.UsageError("give either --to or --to-none")
    parts, into = _parts(ids, file), list(map(label_argument, labels))
    _report(
        "Relabelled",
        [
            client.relabel(p, [into] * len(p), wait=wait and p is parts[-1], source=source_name)
            for p in parts
        ],
    )


@click.command()
@click.argument("ids", nargs=-1)
@_from_option
@click.option("--wait/--no-wait", default=True, help="Wait until no trace of them is left.")
@with_client
def delete(client: Client, ids: tuple[str, ...], file: TextIO | None, wait: bool) -> None:
    """Erase the samples and the waiting inputs with IDS, from the model and from the disk."""
    parts = _parts(ids, file)
    _report("Deleted", [client.delete(part, wait and part is parts[-1]) for part in parts])


@click.command()
@click.argument("name", required=False)
@click.option("--source", metavar="NAME", help="The same as the argument.")
@click.option("--force", is_flag=True, help="Even if some of its writes have left the history.")
@click.option("--wait/--no-wait", default=True, help="Wait until the model has been rebuilt.")
@with_client
def undo(client: Client, name: str | None, source: str | None, force: bool, wait: bool) -> None:
    """Take back every write from the source NAME, and restore what those replaced.

    `sedem learn` names a source after its file or topic, and `sedem sources` lists them.
    """
    if (name is None) == (source is None):
        raise click.UsageError("give one source, such as `sedem undo tuesday.csv`")
    receipt = client.undo(name or source or "", wait, force=force)
    click.echo(f"Changed {receipt.edited:,} samples; the model now has {receipt.samples_seen:,}.")


@click.command()
@click.option("--preset", metavar="default|accurate|paper", help="By default, the model's own.")
@click.option("--stem", metavar="NAME", help="Another stem from the daemon's list.")
@click.option("--text-stem", metavar="NAME", help="For the texts of a model that also has photos.")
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
    click.echo(
        f"Rebuilt model {client.model}." if wait else "`sedem status` shows when it is done."
    )


def _parts(ids: tuple[str, ...], file: TextIO | None) -> list[list[str]]:
    try:
        lines = [line.strip() for line in file or ()]
    except UnicodeError:
        raise click.UsageError("the file of ids is not UTF-8 text") from None
    if not (distinct := list(dict.fromkeys([*ids, *filter(None, lines)]))):
        raise click.UsageError("give some ids, or a file of them with --from")
    return [distinct[start : start + PART] for start in range(0, len(distinct), PART)]


def _report(done: str, receipts: list[Receipt]) -> None:
    """It fails if any id was left as it was, so that a script cannot take that for an erasure."""
    click.echo(f"{done} {sum(each.edited + each.repeated for each in receipts):,} samples.")
    if holding := sorted({name for each in receipts for name in each.checkpoints}):
        click.echo(f"These checkpoints still hold some: {some(holding)}.")
    missed = {
        "unknown": [id_ for each in receipts for id_ in each.unknown_ids],
        "too old for the history, and left as they are": [
            id_ for each in receipts for id_ in each.sealed_ids
        ],
    }
    if causes := [f"these ids are {why}: {some(ids)}" for why, ids in missed.items() if ids]:
        raise click.ClickException(plain("; ".join(causes)).plain)
