"""`sedem predict`."""

import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import click

from sedem_client import Answers, Prediction
from sedem_client.consulting import CHUNK_ROWS
from sedem_stream.cli.answers import Answerer, prior_option, require_label
from sedem_stream.cli.files import FORMATS, TOPICS, InputFile, progress, with_file
from sedem_stream.cli.model_choice import ModelChoice, with_model
from sedem_stream.cli.options import Command
from sedem_stream.cli.probabilities import DECIMALS, probabilities_of
from sedem_stream.cli.rows import RowPrinter
from sedem_stream.cli.teacher import cascade_of, teacher_options
from sedem_stream.ingest import Source, SourceBatch

# In CSV, each entry of these lists takes a column for each of its keys.
HEADINGS = {
    "top": {"label": "prediction_{}", "confidence": "confidence_{}"},
    "similar": {"id": "similar_{}", "label": "similar_{}_label", "similarity": "similarity_{}"},
    "reasons": {"column": "reason_{}", "weight": "reason_{}_weight", "value": "reason_{}_value"},
}


def _count(flag: str, least: int, help: str) -> Callable[[Command], Command]:
    return click.option(flag, type=click.IntRange(least), default=least, metavar="K", help=help)


@click.command(epilog=f"{FORMATS} {TOPICS}")
@click.option("--json", "as_json", is_flag=True, help="Print JSON Lines, with all text exact.")
@_count("--top-k", 1, "List the K likeliest labels.")
@_count("--similar", 0, "List the K nearest learned samples.")
@_count("--reasons", 0, "List the K columns that weighed most, with their cells.")
@click.option("--probability", "chosen", metavar="LABEL", help="Add this label's probability.")
@click.option("--keep", is_flag=True, help="Leave the inputs waiting for `sedem feedback`.")
@prior_option
@teacher_options
@with_file
@with_model
def predict(
    choice: ModelChoice,
    file: InputFile,
    as_json: bool,
    chosen: str | None,
    keep: bool,
    prior: str | None,
    **wanted: Any,
) -> None:
    """Print a prediction for each sample in PATH, as CSV, in the order of the input."""
    if not choice.is_live and (keep or wanted["teacher"]):
        raise click.UsageError(
            "--keep and --teacher need a model that learns, so not --model-file or --checkpoint"
        )
    model = choice.open()
    status = model.status()
    cascade = cascade_of(choice.client, wanted)
    keep = keep or cascade is not None
    printer, lengths = RowPrinter(as_json), dict[str, int]()
    asked = wanted
    if chosen is not None:
        require_label(status, chosen)
        # The chosen label may be the least likely.
        asked = wanted | {"top_k": len(status.labels)}
    if cascade:
        asked = asked | {"target_accuracy": cascade.target_accuracy}
    with (
        file.open(status) as source,
        progress("Predicting", source, shown=not sys.stdout.isatty()) as advance,
    ):
        answerer = Answerer(model, source, prior, keep=keep, **asked)
        for batch in answerer.batches(CHUNK_ROWS) if cascade else answerer.batches():
            answers = answerer.answer(batch)
            # The first answer fixes the header, even if the model gains labels meanwhile.
            listed = min(len(answers.top_labels[0]), wanted["top_k"])
            lengths = lengths or wanted | {"top": listed}
            resolved = cascade.resolve(batch.x, batch.names, answers) if cascade else None
            for row in _rows(source, batch, answers, resolved, chosen, keep=keep, **wanted):
                printer.print(row if as_json else _flat(row, lengths))
            sys.stdout.flush()
            advance(len(batch))
    answerer.finish()


def _rows(
    source: Source,
    batch: SourceBatch,
    answers: Prediction,
    resolved: Answers | None,
    chosen: str | None,
    *,
    keep: bool,
    top_k: int,
    similar: int,
    reasons: int,
) -> Iterator[dict[str, Any]]:
    columns: dict[str, Any] = {
        source.id_heading: batch.ids,
        **({"id": batch.names} if keep else {}),
        "prediction": answers.labels,
        "confidence": answers.confidences.astype(float).round(DECIMALS).tolist(),
        "novelty": answers.novelty.astype(float).round(DECIMALS).tolist(),
        "unknown": answers.unknown.tolist(),
        **({"label": batch.labels} if source.has_labels else {}),
    }
    if resolved:
        columns |= {"prediction": resolved.labels, "answered_by": resolved.answered_by}
    if chosen is not None:
        columns["probability"] = probabilities_of([chosen], answers)[:, 0].round(DECIMALS).tolist()
    if top_k > 1:
        shares = answers.top_probabilities[:, :top_k].astype(float).round(DECIMALS).tolist()
        columns["top"] = [
            [{"label": label, "confidence": share} for label, share in zip(*row, strict=False)]
            for row in zip(answers.top_labels, shares, strict=True)
        ]
    if similar:
        columns["similar"] = [list(map(_entry, row)) for row in answers.similar]
    if reasons:
        columns["reasons"] = [list(map(_entry, row)) for row in answers.reasons]
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _entry(listed: Any) -> dict[str, Any]:
    cells = asdict(listed).items()
    return {key: round(cell, DECIMALS) if isinstance(cell, float) else cell for key, cell in cells}


def _flat(row: dict[str, Any], lengths: dict[str, int]) -> dict[str, Any]:
    cells = {name: cell for name, cell in row.items() if name not in HEADINGS}
    for name, headings in HEADINGS.items():
        entries = row.get(name, [])
        # The likeliest label has its columns already.
        for at in range(name == "top", lengths[name]):
            for key, heading in headings.items():
                cells[heading.format(at + 1)] = entries[at][key] if at < len(entries) else None
    return cells
