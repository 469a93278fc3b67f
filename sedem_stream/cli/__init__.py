"""The `sedem` command. No module of it imports torch until a command that needs torch runs."""

import os
from importlib import import_module
from typing import Any

import click

# gRPC's own log repeats, less clearly, what the commands report. It is read at gRPC's import.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

# Each command's module in this package, imported only when the command is run or listed.
COMMANDS = {
    "serve": "serve",
    "demo": "demo",
    "learn": "learn",
    "describe": "labels",
    "predict": "predict",
    "evaluate": "evaluate",
    "feedback": "feedback",
    "status": "status",
    "health": "status",
    "samples": "samples",
    "sources": "samples",
    "suspects": "samples",
    "review": "samples",
    "relabel": "edits",
    "delete": "edits",
    "undo": "edits",
    "rebuild": "edits",
    "forget": "labels",
    "rename": "labels",
    "model": "models",
    "checkpoint": "checkpoints",
    "bench": "bench",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"{__name__}.{COMMANDS[cmd_name]}"), cmd_name
        )
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        """Given a topic, `learn` and `predict` are commands with options of their own."""
        name, *rest = args
        if name in ("learn", "predict") and any(word.startswith("kafka://") for word in rest):
            return name, getattr(import_module(f"{__name__}.kafka"), name), rest
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Whatever a user can mend is reported as one line."""
        from sedem_client import SedemError
        from sedem_stream.cli.display import plain
        from sedem_stream.errors import Refusal

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (Refusal, SedemError, OSError) as error:
            raise click.ClickException(plain(" ".join(str(error).splitlines())).plain) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sedem-stream")
def main() -> None:
    """A classifier that learns from an endless labelled stream, and serves while it learns."""
