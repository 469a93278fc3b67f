"""`sedem evaluate`."""

import json
from pathlib import Path

import click

from sedem_stream.cli.answers import require_label
from sedem_stream.cli.evaluation import gates, printing
from sedem_stream.cli.evaluation.comparison import Comparison
from sedem_stream.cli.evaluation.scoring import Evaluation
from sedem_stream.cli.options.common import prior_option
from sedem_stream.cli.options.input_file import FORMATS_HELP, InputFile, with_file
from sedem_stream.cli.options.model_choice import ModelChoice, with_baseline, with_model
from sedem_stream.cli.output.display import some
from sedem_stream.cli.output.notes import note
from sedem_stream.cli.output.similar_labels import note_similar_labels
from sedem_stream.extras import require_extra

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def _check_picture(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Check `--confusion` before the evaluation, which may take long."""
    if path is None:
        return None
    if path.suffix.lower() not in PICTURE_SUFFIXES or not path.parent.is_dir():
        raise click.ClickException(
            f"{path} must end in {some(PICTURE_SUFFIXES)}, in a folder that exists"
        )
    require_extra("bench", "--confusion")
    return path


def _parse_recall(
    _: click.Context, __: click.Parameter, words: tuple[str, str] | None
) -> tuple[str, float] | None:
    if words is None:
        return None
    label, text = words
    recall = gates.parse_share(text)
    if recall == 0:
        raise click.BadParameter("the recall must be above 0")
    return label, recall


def _parse_gates(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[gates.Gate]:
    return [gates.Gate.parse(text) for text in texts]


@click.command(epilog=FORMATS_HELP)
@click.option(
    "--confusion",
    "picture",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_check_picture,
    help="Draw the confusion matrix in this .png, .svg or .pdf file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one line of JSON.")
@click.option(
    "--recall",
    nargs=2,
    metavar="LABEL SHARE",
    callback=_parse_recall,
    help="Give the threshold on LABEL's probability that finds this share of its samples.",
)
@click.option(
    "--at-least",
    "minimums",
    multiple=True,
    metavar="[FIGURE=]SHARE",
    callback=_parse_gates,
    help="Exit with 1 unless the figure reaches this share on unseen samples. FIGURE is one of "
    f"{some(gates.GATED_FIGURES)}. The default is accuracy.",
)
@click.option(
    "--with-taught",
    is_flag=True,
    help="Also score the samples that the model was taught. Use this if new rows repeat old ones.",
)
@click.option(
    "--max-drop",
    "max_drops",
    multiple=True,
    metavar="[FIGURE=]SHARE",
    callback=_parse_gates,
    help="Exit with 1 if the figure is below the baseline's by more than this, such as 0 or 0.01.",
)
@prior_option
@with_file("evaluate")
@with_model
@with_baseline
def evaluate(
    choice: ModelChoice,
    baseline: ModelChoice | None,
    file: InputFile,
    picture: Path | None,
    as_json: bool,
    recall: tuple[str, float] | None,
    minimums: list[gates.Gate],
    max_drops: list[gates.Gate],
    with_taught: bool,
    prior: str | None,
) -> None:
    """Score a model on the labelled samples in PATH that it was not taught.

    The model learns nothing from them.
    """
    if with_taught and (minimums or max_drops):
        flag = "--at-least" if minimums else "--max-drop"
        raise click.UsageError(f"{flag} judges unseen samples, so it cannot take --with-taught")
    if max_drops and not baseline:
        raise click.UsageError(
            "--max-drop needs --baseline-model, --baseline-checkpoint or --baseline-file"
        )
    if baseline and file.is_pipe:
        raise click.UsageError("a comparison reads PATH twice, so save the pipe to a file first")

    model = choice.open()
    status = model.status()
    recall_label = recall[0] if recall else None
    if recall_label is not None:
        require_label(status, recall_label)
    evaluation = Evaluation(status, recall, with_taught=with_taught)
    if baseline:
        comparison = Comparison(evaluation, baseline)
        comparison.run(model, file, prior)
        report = evaluation.report() | comparison.report()
    else:
        evaluation.run(model, file, prior)
        report = evaluation.report()

    _note_doubts(evaluation)
    if recall and report["samples"] and not report["threshold"]:
        note(f"no scored sample has the label {recall_label!r}, so there is no threshold for it")
    if evaluation.why_unscored:
        printing.print_own_scorecard(evaluation.why_unscored, status, report, as_json=as_json)
    elif as_json:
        click.echo(json.dumps(report))
    else:
        printing.print_report(report, multi_label=status.multi_label)
    if picture and report["samples"]:
        evaluation.confusion.draw(picture)
    elif picture:
        note(f"nothing was scored, so {picture} was not drawn")
    gates.require_minimums(minimums, report)
    gates.require_no_larger_drops(max_drops, report)


def _note_doubts(evaluation: Evaluation) -> None:
    model_labels = evaluation.model_labels
    file_labels = evaluation.confusion.labels
    if unlearned := sorted(set(file_labels).difference(model_labels)):
        note(f"the model has not learned {some(unlearned)}")
    note_similar_labels([*model_labels, *file_labels], advice="each counts as a label of its own")
    if evaluation.is_unchecked:
        note("the model keeps too few of its samples to tell whether it was taught these")
