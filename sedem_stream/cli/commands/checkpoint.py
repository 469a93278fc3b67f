"""`sedem checkpoint`."""

from datetime import datetime
from pathlib import Path

import click
from rich.console import Console
from rich.filesize import decimal

from sedem_client import Client
from sedem_stream.cli.options.common import EXISTING_FILE
from sedem_stream.cli.options.connection import with_client
from sedem_stream.cli.output.display import table


@click.group()
def checkpoint() -> None:
    """Save, restore and move a model's named checkpoints."""


@checkpoint.command()
@click.argument("name")
@with_client
def create(client: Client, name: str) -> None:
    """Save the model as it is now."""
    info = client.create_checkpoint(name)
    click.echo(f"Saved {name} at {info.samples_seen:,} samples.")


@checkpoint.command("list")
@with_client
def list_checkpoints(client: Client) -> None:
    """List the model's checkpoints, oldest first."""
    rows = [
        (
            info.name,
            f"{info.samples_seen:,}",
            decimal(info.size_bytes),
            f"{datetime.fromtimestamp(info.created_at):%Y-%m-%d %H:%M:%S}",
        )
        for info in client.list_checkpoints()
    ]
    Console().print(table(["checkpoint", "samples", "size", "created"], rows))


@checkpoint.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Go ahead even if that brings back deleted samples.")
@with_client
def rollback(client: Client, name: str, force: bool) -> None:
    """Return the model to a checkpoint. Samples that were deleted since then stay deleted."""
    client.rollback(name, force=force)
    click.echo(f"Rolled back to {name}.")


@checkpoint.command()
@click.argument("name")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "--with-encoders", is_flag=True, help="Add the pretrained stems, so that FILE opens offline."
)
@with_client
def export(client: Client, name: str, file: Path, with_encoders: bool) -> None:
    """Download a checkpoint to FILE."""
    client.export_checkpoint(name, file, with_encoders=with_encoders)
    click.echo(f"Wrote {file}.")


@checkpoint.command("import")
@click.argument("name")
@click.argument("file", type=EXISTING_FILE)
@with_client
def import_checkpoint(client: Client, name: str, file: Path) -> None:
    """Upload FILE as a checkpoint.

    A model that does not exist yet starts from the checkpoint. A model that exists is unchanged
    until you roll it back.
    """
    info = client.import_checkpoint(name, file)
    click.echo(f"Imported {name} at {info.samples_seen:,} samples.")


@checkpoint.command()
@click.argument("name")
@with_client
def delete(client: Client, name: str) -> None:
    """Delete a checkpoint."""
    client.delete_checkpoint(name)
    click.echo(f"Deleted {name}.")
