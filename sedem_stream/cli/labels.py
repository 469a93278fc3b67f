"""`sedem forget` and `sedem rename`."""

import click

from sedem_client import Client
from sedem_stream.cli.options import with_client
from sedem_stream.ingest.cells import label_of


@click.command()
@click.argument("label")
@with_client
def forget(client: Client, label: str) -> None:
    """Remove a label from a model."""
    client.forget(label)
    click.echo(f"Forgot {label!r}.")


@click.command()
@click.argument("label")
@click.argument("new_label")
@with_client
def rename(client: Client, label: str, new_label: str) -> None:
    """Rename a label, or merge it into another."""
    # As `learn` reads it, so that a program that expects integer labels still gets them.
    number = label_of(new_label)
    client.rename(label, number if isinstance(number, int) else new_label)
    click.echo(f"{label!r} is now {new_label!r}.")
