"""`sedem evaluate`."""

import json
from importlib.util import find_spec
from pathlib import Path

import click
from rich.console import Console

from sedem_client import Client
from sedem_stream.cli.answers import answers_to, prior_option
from sedem_stream.cli.confusion import Confusion
from sedem_stream.cli.display import percent, some, table
from sedem_stream.cli.files import FORMATS, note, progress, with_source
from sedem_stream.cli.similar_labels import describe, similar_labels
from sedem_stream.ingest import Source

PICTURES = (".png", ".svg", ".pdf")


def _check_picture(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
    """Before the work, which may be long."""
    if path and (path.suffix.lower() not in PICTURES or not path.parent.is_dir()):
        raise click.ClickException(f"{path} must end in {some(PICTURES)}, in a folder that exists")
    if path and not find_spec("matplotlib"):
        raise click.ClickException("--confusion needs matplotlib: pip install matplotlib")
    return path


@click.command(epilog=FORMATS)
@click.option(
    "--confusion",
    "picture",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_check_picture,
    help="Draw the confusion matrix in this .png, .svg or .pdf file.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one line of JSON.")
@prior_option
@with_source
def evaluate(
    client: Client, source: Source, picture: Path | None, as_json: bool, prior: str | None
) -> None:
    """Print a model's accuracy on the labelled samples in PATH, which it does not learn."""
    confusion = Confusion()
    with progress("Evaluating", source) as advance:
        for batch, answers in answers_to(client, source, prior):
            confusion.add(batch.labels, answers.labels)
            advance(len(batch.ids))

    known = dict.fromkeys(map(str, client.status().labels))
    if unlearned := [label for label in confusion.labels if label not in known]:
        note(f"the model has not learned {some(unlearned)}")
    if groups := similar_labels([*known, *confusion.labels]):
        note(f"{describe(groups)}; each counts as a label of its own")
    if as_json:
        click.echo(json.dumps(_report(confusion)))
    else:
        _print(confusion)
    if picture:
        confusion.draw(picture)


def _report(confusion: Confusion) -> dict[str, object]:
    labels = {
        label: {
            "samples": confusion.answers[label].total(),
            "accuracy": confusion.recall(label),
            "predictions": dict(confusion.answers[label].most_common()),
        }
        for label in confusion.labels
    }
    return {"samples": confusion.samples, "accuracy": confusion.accuracy, "labels": labels}


def _print(confusion: Confusion) -> None:
    rows = []
    for label in confusion.labels:
        answers = confusion.answers[label]
        mistakes = [f"{other} ({n:,})" for other, n in answers.most_common() if other != label]
        recall = percent(confusion.recall(label))
        rows.append((label, f"{answers.total():,}", recall, ", ".join(mistakes[:3])))
    Console().print(table(["label", "samples", "accuracy", "mistaken for"], rows))
    click.echo(f"\nAccuracy: {percent(confusion.accuracy)} of {confusion.samples:,} samples")
