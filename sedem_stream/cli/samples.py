"""`sedem samples`, `sedem sources`, `sedem suspects` and `sedem review`."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from sedem_client import Client, Sample
from sedem_stream.cli.options import with_client
from sedem_stream.cli.rows import RowPrinter

PAGE = 1000
HISTORY = ("source", "written_at", "earlier_labels")


def _listing(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--limit", type=click.IntRange(1), default=20, show_default=True),
        click.option("--inputs", is_flag=True, help="Show the stored inputs. Needs full rights."),
        click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, all text exact."),
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--label", help="Only the samples with this label.")
@click.option("--source", metavar="NAME", help="Only those that this source taught or relabelled.")
@click.option("--contains", metavar="WORDS", default="", help="Only those that hold all the words.")
@click.option("--history", is_flag=True, help="Show each one's source, time and earlier labels.")
@_listing
@with_client
def samples(
    client: Client,
    ids: tuple[str, ...],
    label: str | None,
    source: str | None,
    contains: str,
    history: bool,
    limit: int,
    inputs: bool,
    as_json: bool,
) -> None:
    """List the samples in a model's history, or those with IDS, as CSV, newest first."""
    printer, before = RowPrinter(as_json), None
    while limit and (
        page := client.samples(
            min(limit, PAGE),
            label=label,
            ids=ids or None,
            source=source,
            contains=contains,
            before=before,
            inputs=inputs,
        )
    ):
        _print(printer, page, ("id", "label", *(HISTORY if history else ())), inputs)
        limit, before = limit - len(page), page[-1].number


@click.command()
@click.option("--limit", type=click.IntRange(1), default=20, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, all text exact.")
@with_client
def sources(client: Client, limit: int, as_json: bool) -> None:
    """List the sources that `sedem undo` can take back, as CSV, the latest to write first."""
    printer = RowPrinter(as_json)
    for source in client.sources(limit):
        times = {"first_at": _moment(source.first_at), "latest_at": _moment(source.latest_at)}
        printer.print(vars(source) | times)


@click.command()
@_listing
@with_client
def suspects(client: Client, limit: int, inputs: bool, as_json: bool) -> None:
    """List the learned samples whose labels look most wrong, as CSV.

    Correct the `label` column, and give the file to `sedem feedback`.
    """
    found = client.suspects(limit, inputs=inputs)
    _print(RowPrinter(as_json), found, ("id", "label", "suggested", "confidence"), inputs)


@click.command()
@_listing
@with_client
def review(client: Client, limit: int, inputs: bool, as_json: bool) -> None:
    """List the waiting inputs that are most worth a label, as CSV.

    Fill in the `label` column, and give the file to `sedem feedback`.
    """
    found, fields = client.review(limit, inputs=inputs), ("suggested", "confidence", "unknown")
    _print(RowPrinter(as_json), found, ("id", "label", *fields), inputs)


def _print(printer: RowPrinter, found: list[Sample], fields: tuple[str, ...], inputs: bool) -> None:
    for sample in found:
        row = {name: getattr(sample, name) for name in fields}
        row |= {"confidence": round(sample.confidence, 4)} if sample.confidence is not None else {}
        if "written_at" in row:
            row |= {
                "written_at": _moment(sample.written_at),
                "earlier_labels": [*sample.earlier_labels],
            }
        printer.print(row | ({"input": _described(sample.input)} if inputs else {}))


def _moment(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    return datetime.fromtimestamp(seconds).astimezone().isoformat(timespec="seconds")


def _described(value: Any) -> Any:
    """Texts and cells as they are, and whatever is not for reading by its size."""
    if isinstance(value, dict):
        return {name: _described(cell) for name, cell in value.items()}
    if isinstance(value, bytes):
        return f"a photo of {len(value):,} bytes"
    return f"an array of shape {list(value.shape)}" if hasattr(value, "shape") else value
