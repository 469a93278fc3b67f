"""`sedem model`."""

from typing import Any

import click

from sedem_client import Client
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.output.display import print_unwrapped, table


@click.group()
def model() -> None:
    """Create, list and delete models, and set the size of their histories."""


@model.command()
@click.argument("name")
@click.option(
    "--preset", metavar="default|accurate|paper", help="Use this preset in place of the daemon's."
)
@click.option("--stem", metavar="NAME", help="Use this image stem from the daemon's list.")
@click.option("--text-stem", metavar="NAME", help="Use this text stem from the daemon's list.")
@click.option(
    "--prior",
    type=click.Choice(["equal", "observed", "recent"]),
    help="Say how likely each label is before an input is seen. Use recent for a time series. "
    "The default is observed for a table, and auto for any other input.",
)
@click.option("--multi-label", is_flag=True, help="Let each sample have any number of labels.")
@with_client
def create(client: Client, name: str, **choices: Any) -> None:
    """Create an empty model."""
    client.model = name
    client.create_model(**choices)
    click.echo(f"Created model {name}.")


@model.command()
@click.argument("name")
@click.argument("size")
@with_client
def history(client: Client, name: str, size: str) -> None:
    """Have a model keep SIZE of its stream from now on, such as 2GiB. With 0, it keeps none."""
    client.model = name
    client.set_history(size)
    click.echo(f"Set the history of model {name} to {size}.")


@model.command("list")
@with_client
def list_models(client: Client) -> None:
    """List the daemon's models."""
    rows = [
        (
            info.name,
            info.stem,
            f"{info.samples_held:,}",
            info.snapshot_version or "",
            info.error or "ok",
        )
        for info in client.list_models()
    ]
    print_unwrapped(table(["model", "image stem", "samples", "snapshot", "state"], rows))


@model.command()
@click.argument("name")
@click.confirmation_option(prompt="Delete the model and all its checkpoints?")
@with_client
def delete(client: Client, name: str) -> None:
    """Delete a model, with its checkpoints."""
    if not name:
        raise click.UsageError("NAME is empty")
    client.model = name
    client.delete_model()
    click.echo(f"Deleted model {name}.")
