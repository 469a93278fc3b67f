"""Printing the report of an evaluation."""

import json
from collections.abc import Iterable
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from sedem_client import Status
from sedem_client.results import LABEL_FIGURES
from sedem_stream.cli.evaluation.probabilities import DECIMALS
from sedem_stream.cli.evaluation.scoring import FIGURES, Report
from sedem_stream.cli.output.display import percent, some, table
from sedem_stream.cli.output.scorecard import label_table, summary

MISTAKES_SHOWN = 3
# The fields of Status that stand in for the figures when a file is no test of the model.
SCORECARD_FIELDS = (
    "prequential_accuracy",
    "retained_accuracy",
    "micro_f1",
    "macro_f1",
    "samples_scored",
    *LABEL_FIGURES,
    "missing",
)


def print_report(report: Report, *, multi_label: bool) -> None:
    Console().print(_label_table(report["labels"]))
    title = "All labels right" if multi_label else "Accuracy"
    click.echo(f"\n{title}: {percent(report['accuracy'])} of {report['samples']:,} samples")
    _print_missing_columns(report, "model")
    if multi_label:
        click.echo(f"F1: micro {percent(report['micro_f1'])}, macro {percent(report['macro_f1'])}")
    if report["taught"]:
        learner = "the model or the baseline" if "baseline" in report else "the model"
        click.echo(f"Left out: {report['taught']:,} more, which {learner} was taught")
    click.echo(
        f"Mean of the labels: recall {percent(report['recall'])}, "
        f"precision {percent(report['precision'])}, F1 {percent(report['f1'])}, "
        f"AUC {_decimal(report['auc'])}"
    )
    click.echo(f"Log loss: {_decimal(report['log_loss'])}")
    if point := report["threshold"]:
        click.echo(
            f"Threshold: a probability of {point['threshold']:.{DECIMALS}f} or more finds "
            f"{percent(point['recall'])} of {point['label']!r}, with precision "
            f"{percent(point['precision'])}, and flags {percent(point['flagged'])} of the samples"
        )
    if "baseline" in report:
        _print_comparison(report, (*FIGURES, "micro_f1") if multi_label else FIGURES)


def print_own_scorecard(cause: str, status: Status, report: Report, *, as_json: bool) -> None:
    """Say why the file is no test of the model, and give the model's own figures instead."""
    if as_json:
        figures = {name: getattr(status, name) for name in SCORECARD_FIELDS}
        click.echo(json.dumps(report | {"unscored": cause, "scorecard": figures}))
        return
    click.echo(f"{cause} So this file is no test of it. Its own scorecard follows.\n")
    Console().print(label_table(status))
    click.echo()
    click.echo("\n".join(summary(status)))


def _label_table(labels: dict[str, dict[str, Any]]) -> Table:
    rows = []
    for label, figures in labels.items():
        predictions = figures["predictions"].items()
        mistakes = [f"{other} ({count:,})" for other, count in predictions if other != label]
        rows.append(
            [
                label,
                f"{figures['samples']:,}",
                percent(figures["accuracy"]),
                percent(figures["precision"]),
                percent(figures["f1"]),
                _decimal(figures["auc"]),
                ", ".join(mistakes[:MISTAKES_SHOWN]),
            ]
        )
    return table(["label", "samples", "recall", "precision", "F1", "AUC", "mistaken for"], rows)


def _print_missing_columns(report: Report, role: str) -> None:
    if missing := report["missing_columns"]:
        click.echo(
            f"Scored without: {some(map(repr, missing))}, which the {role} has learned from, "
            "but no row here has"
        )


def _print_comparison(report: Report, figures: Iterable[str]) -> None:
    rows = []
    for figure in figures:
        old = report["baseline"][figure]
        new = report[figure]
        change = "-" if old is None or new is None else f"{new - old:+.3f}"
        rows.append((figure.replace("_", " "), _decimal(old), _decimal(new), change))
    click.echo()
    Console().print(table(["figure", "baseline", "model", "change"], rows))
    _print_missing_columns(report["baseline"], "baseline")
    changes = report["comparison"]
    click.echo(
        f"\nOnly the model is right on {changes['gained']:,} samples, and only the baseline on "
        f"{changes['lost']:,} (McNemar's p = {changes['p_value']:.2g})."
    )


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
