"""`sedem describe`, `sedem forget` and `sedem rename`."""

import click

from sedem_client import Client, Label
from sedem_stream.cli.options.common import source_option
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.output.display import some
from sedem_stream.ingest.source import label_of


@click.command()
@click.argument("labels", nargs=-1, required=True, metavar="LABEL[=DESCRIPTION]...")
@source_option
@with_client
def describe(client: Client, labels: tuple[str, ...], source_name: str | None) -> None:
    """Give a text model labels before it has samples."""
    descriptions = {}
    for argument in labels:
        name, _, description = argument.partition("=")
        descriptions[parse_label(name)] = description
    client.describe_labels(descriptions, source=source_name)
    click.echo(f"Described {some(descriptions)}.")


@click.command()
@click.argument("label")
@click.option("--erase", is_flag=True, help="Also erase its samples, as `sedem delete` does.")
@source_option
@with_client
def forget(client: Client, label: str, erase: bool, source_name: str | None) -> None:
    """Remove a label from a model."""
    receipt = client.forget(label, erase=erase, source=source_name)
    click.echo(f"Forgot {label!r}.")
    if erase:
        click.echo(f"Erased the {receipt.edited:,} of its samples that were in the history.")
    if receipt.checkpoints:
        click.echo(f"These checkpoints still hold some: {some(receipt.checkpoints)}.")


@click.command()
@click.argument("label")
@click.argument("new_label")
@source_option
@with_client
def rename(client: Client, label: str, new_label: str, source_name: str | None) -> None:
    """Rename a label, or merge it into another."""
    client.rename(label, parse_label(new_label), source=source_name)
    click.echo(f"{label!r} is now {new_label!r}.")


def parse_label(text: str) -> Label:
    """Read a label as `learn` does, so that a program that expects integer labels gets them."""
    label = label_of(text)
    return label if isinstance(label, int) else text
