"""`sedem predict`."""

import csv
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

import click

from sedem_client import Client, Prediction
from sedem_stream.cli.answers import answers_to, prior_option
from sedem_stream.cli.display import plain
from sedem_stream.cli.files import FORMATS, progress, with_source
from sedem_stream.ingest import Source, SourceBatch

# What a spreadsheet would run. A sign alone, or before a number, is harmless.
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*\Z))")


@click.command(epilog=FORMATS)
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with all text exact.")
@prior_option
@with_source
def predict(client: Client, source: Source, as_json: bool, prior: str | None) -> None:
    """Print a prediction for each sample in PATH, as CSV, in the order of the input."""
    writer, to_terminal = csv.writer(sys.stdout, lineterminator="\n"), sys.stdout.isatty()
    needs_header = not as_json
    with progress("Predicting", source, shown=not to_terminal) as advance:
        for batch, answers in answers_to(client, source, prior):
            for row in _rows(source, batch, answers):
                if needs_header:
                    writer.writerow(row)
                    needs_header = False
                if as_json:
                    print(json.dumps(row))
                else:
                    writer.writerow(_cell(value, to_terminal) for value in row.values())
            sys.stdout.flush()
            advance(len(batch.ids))


def _rows(source: Source, batch: SourceBatch, answers: Prediction) -> Iterator[dict[str, Any]]:
    columns = {
        source.id_heading: batch.ids,
        "prediction": answers.labels,
        "confidence": answers.confidences.astype(float).round(4).tolist(),
        "novelty": answers.novelty.astype(float).round(4).tolist(),
        "unknown": answers.unknown.tolist(),
        **({"label": batch.labels} if source.has_labels else {}),
    }
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _cell(value: object, to_terminal: bool) -> object:
    if not isinstance(value, str):
        return value
    # csv quotes only the line ending that it writes, so a carriage return would start a row.
    text = plain(value).plain if to_terminal else value.replace("\r", r"\r")
    return f"'{text}" if _FORMULA.match(text) else text
