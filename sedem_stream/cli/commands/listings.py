"""`sedem samples`, `sedem sources`, `sedem suspects` and `sedem review`."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import click

from sedem_client import Client, Sample
from sedem_stream.cli.evaluation.probabilities import DECIMALS
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.output.rows import RowPrinter
from sedem_stream.runtime.limits import MAX_LISTED

_limit_option = click.option(
    "--limit", type=click.IntRange(1), default=20, show_default=True, help="List at most this many."
)
_inputs_option = click.option(
    "--inputs", is_flag=True, help="Show the stored inputs. This needs full rights."
)
_json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, which keeps all text exact."
)


@click.command()
@click.argument("ids", nargs=-1)
@click.option("--label", help="List only the samples with this label.")
@click.option(
    "--source", metavar="NAME", help="List only the samples that this source taught or relabelled."
)
@click.option(
    "--contains", metavar="WORDS", default="", help="List only the samples with all these words."
)
@click.option("--history", is_flag=True, help="Show each sample's source, time and earlier labels.")
@_limit_option
@_inputs_option
@_json_option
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
    fields = ["id", "label"]
    if history:
        fields += ["source", "written_at", "earlier_labels"]
    printer = RowPrinter(as_json)
    remaining = limit
    before = None
    while remaining:
        page = client.samples(
            min(remaining, MAX_LISTED),
            label=label,
            ids=ids or None,
            source=source,
            contains=contains,
            before=before,
            inputs=inputs,
        )
        if not page:
            break
        for sample in page:
            printer.print(_row(sample, fields, with_input=inputs))
        remaining -= len(page)
        before = page[-1].number


@click.command()
@_limit_option
@_json_option
@with_client
def sources(client: Client, limit: int, as_json: bool) -> None:
    """List the sources that `sedem undo` can take back, as CSV, the latest to write first."""
    printer = RowPrinter(as_json)
    for source in client.sources(limit):
        times = {"first_at": _iso_time(source.first_at), "latest_at": _iso_time(source.latest_at)}
        printer.print(vars(source) | times)


@click.command()
@_limit_option
@_inputs_option
@_json_option
@with_client
def suspects(client: Client, limit: int, inputs: bool, as_json: bool) -> None:
    """List the learned samples whose labels look most wrong, as CSV.

    Correct the `label` column, and give the file to `sedem feedback`.
    """
    fields = ["id", "label", "suggested", "confidence"]
    printer = RowPrinter(as_json)
    for sample in client.suspects(limit, inputs=inputs):
        printer.print(_row(sample, fields, with_input=inputs))


@click.command()
@_limit_option
@_inputs_option
@_json_option
@with_client
def review(client: Client, limit: int, inputs: bool, as_json: bool) -> None:
    """List the waiting inputs that are most worth a label, as CSV.

    Fill in the `label` column, and give the file to `sedem feedback`.
    """
    fields = ["id", "label", "suggested", "confidence", "unknown"]
    printer = RowPrinter(as_json)
    for sample in client.review(limit, inputs=inputs):
        printer.print(_row(sample, fields, with_input=inputs))


def _row(sample: Sample, fields: Sequence[str], *, with_input: bool) -> dict[str, Any]:
    row = {name: getattr(sample, name) for name in fields}
    if sample.confidence is not None:
        row["confidence"] = round(sample.confidence, DECIMALS)
    if "written_at" in row:
        row["written_at"] = _iso_time(sample.written_at)
        # A tuple would be printed as one sample's set of labels.
        row["earlier_labels"] = list(sample.earlier_labels)
    if with_input:
        row["input"] = _readable(sample.input)
    return row


def _iso_time(unix_seconds: float | None) -> str | None:
    if unix_seconds is None:
        return None
    return datetime.fromtimestamp(unix_seconds).astimezone().isoformat(timespec="seconds")


def _readable(value: Any) -> Any:
    """Return texts and cells as they are, and describe photos and arrays by their size."""
    if isinstance(value, dict):
        return {name: _readable(cell) for name, cell in value.items()}
    if isinstance(value, bytes):
        return f"a photo of {len(value):,} bytes"
    if hasattr(value, "shape"):
        return f"an array of shape {list(value.shape)}"
    return value
