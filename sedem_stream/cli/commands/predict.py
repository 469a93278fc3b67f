"""`sedem predict`."""

import sys
from typing import Any

import click

from sedem_client.consulting import CHUNK_ROWS
from sedem_stream.cli.answers import Answerer, require_label
from sedem_stream.cli.options.common import Decorator, prior_option
from sedem_stream.cli.options.input_file import FORMATS_HELP, TOPICS_HELP, InputFile, with_file
from sedem_stream.cli.options.model_choice import ModelChoice, with_model
from sedem_stream.cli.options.teacher import TeacherOptions, with_teacher
from sedem_stream.cli.output.notes import note, progress
from sedem_stream.cli.output.predictions import PredictionColumns, PredictionPrinter


def _count_option(flag: str, minimum: int, help: str) -> Decorator:
    return click.option(flag, type=click.IntRange(minimum), default=minimum, metavar="K", help=help)


@click.command(epilog=f"{FORMATS_HELP} {TOPICS_HELP}")
@click.option(
    "--json", "as_json", is_flag=True, help="Print JSON Lines, which keeps all text exact."
)
@_count_option("--top-k", 1, "List the K likeliest labels.")
@_count_option("--similar", 0, "List the K nearest learned samples.")
@_count_option("--reasons", 0, "List the K columns that weighed most, with their cells.")
@click.option(
    "--probability", "probability_label", metavar="LABEL", help="Add this label's probability."
)
@click.option("--keep", is_flag=True, help="Leave the inputs waiting for `sedem feedback`.")
@prior_option
@with_teacher
@with_file("predict")
@with_model
def predict(
    choice: ModelChoice,
    file: InputFile,
    teacher: TeacherOptions | None,
    as_json: bool,
    top_k: int,
    similar: int,
    reasons: int,
    probability_label: str | None,
    keep: bool,
    prior: str | None,
) -> None:
    """Print a prediction for each sample in PATH, as CSV, in the order of the input."""
    # A teacher's labels are feedback, so its inputs must wait too.
    keep = keep or teacher is not None
    if keep and not choice.is_live:
        raise click.UsageError(
            "--keep and --teacher need a model that learns, so not --model-file or --checkpoint"
        )
    model = choice.open()
    status = model.status()
    cascade = teacher.cascade(choice.client, note) if teacher else None

    options: dict[str, Any] = {
        "prior": prior,
        "top_k": top_k,
        "similar": similar,
        "reasons": reasons,
    }
    if probability_label is not None:
        require_label(status, probability_label)
        # That label may be the least likely, so the model must list them all.
        options["top_k"] = len(status.labels)
    if cascade:
        options["target_accuracy"] = cascade.target_accuracy

    columns = PredictionColumns(top_k, similar, reasons, probability_label, with_ids=keep)
    with (
        file.open(status) as source,
        progress("Predicting", source, shown=not sys.stdout.isatty()) as advance,
    ):
        printer = PredictionPrinter(source, columns, as_json=as_json)
        answerer = Answerer(model, status, source, keep=keep, **options)
        batches = answerer.batches(CHUNK_ROWS) if cascade else answerer.batches()
        for batch in batches:
            answers = answerer.answer(batch)
            resolved = cascade.resolve(batch.x, batch.names, answers) if cascade else None
            printer.print(batch, answers, resolved)
            advance(len(batch))
    answerer.finish()
