"""`sedem evaluate`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from sedem_client import Status
from sedem_client.results import LABEL_FIGURES
from sedem_stream.cli.answers import Answerer, prior_option, require_label
from sedem_stream.cli.comparison import Comparison
from sedem_stream.cli.display import percent, some, table
from sedem_stream.cli.evaluation import FIGURES, Evaluation
from sedem_stream.cli.files import FORMATS, InputFile, note, progress, with_file
from sedem_stream.cli.model_choice import Model, ModelChoice, with_baseline, with_model
from sedem_stream.cli.probabilities import DECIMALS
from sedem_stream.cli.scorecard import label_table, summary
from sedem_stream.cli.similar_labels import describe, similar_labels
from sedem_stream.extras import require_extra

PICTURES = (".png", ".svg", ".pdf")
SHARES = ("accuracy", "precision", "recall", "f1", "micro_f1", "macro_f1", "auc")
# In floating point, 0.8 - 0.7 is more than 0.1.
ROUNDING = 1e-12
SCORECARD = (
    "prequential_accuracy",
    "retained_accuracy",
    "micro_f1",
    "macro_f1",
    "samples_scored",
    *LABEL_FIGURES,
    "missing",
)


def _check_picture(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Before the work, which may be long."""
    if path and (path.suffix.lower() not in PICTURES or not path.parent.is_dir()):
        raise click.ClickException(f"{path} must end in {some(PICTURES)}, in a folder that exists")
    if path:
        require_extra("bench", "--confusion")
    return path


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise click.BadParameter(f"{text!r} is not a number from 0 to 1")


def _read_recall(
    _: click.Context, __: click.Parameter, words: tuple[str, str] | None
) -> tuple[str, float] | None:
    if words is None:
        return None
    label, text = words
    if not _share(text):
        raise click.BadParameter("the recall must be above 0")
    return label, _share(text)


def _read_shares(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...]
) -> list[tuple[str, float]]:
    shares = []
    for text in texts:
        figure, _sign, share = text.rpartition("=")
        figure = figure.lower() or "accuracy"
        if figure not in SHARES:
            raise click.BadParameter(f"{figure!r} is none of {some(SHARES)}")
        shares.append((figure, _share(share)))
    return shares


@click.command(epilog=FORMATS)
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
    callback=_read_recall,
    help="Give the threshold on LABEL's probability that finds this share of its samples.",
)
@click.option(
    "--at-least",
    "floors",
    multiple=True,
    metavar="[FIGURE=]SHARE",
    callback=_read_shares,
    help=f"Exit with 1 unless unseen samples reach this. FIGURE is one of {some(SHARES)}; "
    "by default the first.",
)
@click.option(
    "--with-taught",
    is_flag=True,
    help="Also score the samples that the model was taught, as where new rows repeat old ones.",
)
@click.option(
    "--max-drop",
    "drops",
    multiple=True,
    metavar="[FIGURE=]SHARE",
    callback=_read_shares,
    help="Exit with 1 if the figure is below the baseline's by more than this, such as 0 or 0.01.",
)
@prior_option
@with_file
@with_model
@with_baseline
def evaluate(
    choice: ModelChoice,
    baseline: ModelChoice | None,
    file: InputFile,
    picture: Path | None,
    as_json: bool,
    recall: tuple[str, float] | None,
    floors: list[tuple[str, float]],
    drops: list[tuple[str, float]],
    with_taught: bool,
    prior: str | None,
) -> None:
    """Score a model on the labelled samples in PATH that it was not taught. It learns nothing."""
    if with_taught and (floors or drops):
        flag = "--at-least" if floors else "--max-drop"
        raise click.UsageError(f"{flag} judges unseen samples, so it cannot take --with-taught")
    if drops and not baseline:
        raise click.UsageError(
            "--max-drop needs --baseline-model, --baseline-checkpoint or --baseline-file"
        )
    if baseline and file.is_pipe:
        raise click.UsageError("a comparison reads PATH twice, so save the pipe to a file first")
    model = choice.open()
    status = model.status()
    if recall:
        require_label(status, recall[0])
    evaluation = Evaluation(status, recall, with_taught=with_taught)
    if baseline:
        comparison = Comparison(evaluation, baseline)
        comparison.run(model, file, prior)
        report = evaluation.report() | comparison.report()
    else:
        _score(model, file, prior, evaluation)
        report = evaluation.report()

    _note_doubts(evaluation)
    if recall and report["samples"] and not report["threshold"]:
        note(f"no scored sample has the label {recall[0]!r}, so there is no threshold for it")
    if evaluation.why_unscored:
        _print_own_scorecard(evaluation.why_unscored, status, report, as_json)
    elif as_json:
        click.echo(json.dumps(report))
    else:
        _print(report, multi_label=status.multi_label)
    if picture and report["samples"]:
        evaluation.confusion.draw(picture)
    elif picture:
        note(f"nothing was scored, so {picture} was not drawn")
    _require(floors, report)
    _require_no_worse(drops, report)


def _score(model: Model, file: InputFile, prior: str | None, evaluation: Evaluation) -> None:
    with file.open(evaluation.status) as source, progress("Evaluating", source) as advance:
        answerer = Answerer(model, source, prior, top_k=evaluation.top_k)
        for batch in answerer.batches():
            evaluation.add(batch.labels, answerer.answer(batch))
            advance(len(batch))
    answerer.finish()


def _note_doubts(evaluation: Evaluation) -> None:
    known, given = evaluation.known, evaluation.confusion.labels
    if unlearned := sorted(set(given).difference(known)):
        note(f"the model has not learned {some(unlearned)}")
    if groups := similar_labels([*known, *given]):
        note(f"{describe(groups)}; each counts as a label of its own")
    if evaluation.is_unchecked:
        note("the model keeps too few of its samples to tell whether it was taught these")


def _print_own_scorecard(cause: str, status: Status, report: dict[str, Any], as_json: bool) -> None:
    if as_json:
        figures = {name: getattr(status, name) for name in SCORECARD}
        click.echo(json.dumps(report | {"unscored": cause, "scorecard": figures}))
        return
    click.echo(f"{cause} So this file is no test of it. Its own scorecard follows.\n")
    Console().print(label_table(status))
    click.echo("\n".join(["", *summary(status)]))


def _print(report: dict[str, Any], *, multi_label: bool) -> None:
    rows = []
    for label, figures in report["labels"].items():
        answers = figures["predictions"].items()
        mistakes = [f"{other} ({count:,})" for other, count in answers if other != label]
        shares = [percent(figures[name]) for name in ("accuracy", "precision", "f1")]
        area = _decimal(figures["auc"])
        rows.append((label, f"{figures['samples']:,}", *shares, area, ", ".join(mistakes[:3])))
    headers = ["label", "samples", "recall", "precision", "F1", "AUC", "mistaken for"]
    Console().print(table(headers, rows))
    title = "All labels right" if multi_label else "Accuracy"
    click.echo(f"\n{title}: {percent(report['accuracy'])} of {report['samples']:,} samples")
    if multi_label:
        click.echo(f"F1: micro {percent(report['micro_f1'])}, macro {percent(report['macro_f1'])}")
    if report["taught"]:
        pupil = "the model or the baseline" if "baseline" in report else "the model"
        click.echo(f"Left out: {report['taught']:,} more, which {pupil} was taught")
    click.echo(
        f"Mean of the labels: recall {percent(report['recall'])}, "
        f"precision {percent(report['precision'])}, F1 {percent(report['f1'])}, "
        f"AUC {_decimal(report['auc'])}"
    )
    click.echo(f"Log loss: {_decimal(report['log_loss'])}")
    point = report["threshold"]
    if point:
        click.echo(
            f"Threshold: a probability of {point['threshold']:.{DECIMALS}f} or more finds "
            f"{percent(point['recall'])} of {point['label']!r}, with precision "
            f"{percent(point['precision'])}, and flags {percent(point['flagged'])} of the samples"
        )
    if "baseline" in report:
        _print_comparison(report, (*FIGURES, "micro_f1") if multi_label else FIGURES)


def _print_comparison(report: dict[str, Any], figures: tuple[str, ...]) -> None:
    rows = []
    for figure in figures:
        old, new = report["baseline"][figure], report[figure]
        change = "-" if old is None or new is None else f"{new - old:+.3f}"
        rows.append((figure.replace("_", " "), _decimal(old), _decimal(new), change))
    click.echo()
    Console().print(table(["figure", "baseline", "model", "change"], rows))
    changes = report["comparison"]
    click.echo(
        f"\nOnly the model is right on {changes['gained']:,} samples, and only the baseline on "
        f"{changes['lost']:,} (McNemar's p = {changes['p_value']:.2g})."
    )


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _require(floors: list[tuple[str, float]], report: dict[str, Any]) -> None:
    for figure, floor in floors:
        if not report["samples"]:
            raise click.ClickException("no unseen sample was scored, so --at-least is not met")
        if report[figure] is None:
            raise click.ClickException(f"{figure} needs samples of two labels, so it is not met")
        if report[figure] < floor:
            raise click.ClickException(f"{figure} is {report[figure]:.6g}, which is below {floor}")


def _require_no_worse(drops: list[tuple[str, float]], report: dict[str, Any]) -> None:
    for figure, most in drops:
        old, new = report["baseline"][figure], report[figure]
        if old is None or new is None:
            raise click.ClickException(
                f"{figure} needs samples of two labels that both models have"
            )
        if old - new > most + ROUNDING:
            raise click.ClickException(
                f"{figure} fell from the baseline's {old:.6g} to {new:.6g}, by more than {most:g}"
            )
