"""`sedem forget` and `sedem rename`."""

import click

from sedem_client import Client
from sedem_stream.cli.options import with_client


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
    client.rename(label, new_label)
    click.echo(f"{label!r} is now {new_label!r}.")
