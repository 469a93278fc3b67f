"""The root of the `sedem` command, which loads each subcommand only when it is needed."""

from importlib import import_module
from typing import Any

import click

# The module that defines each command, in the order in which `sedem --help` lists them.
COMMAND_MODULES = {
    "serve": "sedem_stream.cli.commands.serve",
    "demo": "sedem_stream.cli.commands.demo",
    "learn": "sedem_stream.cli.commands.learn",
    "describe": "sedem_stream.cli.commands.labels",
    "predict": "sedem_stream.cli.commands.predict",
    "evaluate": "sedem_stream.cli.commands.evaluate",
    "feedback": "sedem_stream.cli.commands.feedback",
    "status": "sedem_stream.cli.commands.status",
    "health": "sedem_stream.cli.commands.status",
    "samples": "sedem_stream.cli.commands.listings",
    "sources": "sedem_stream.cli.commands.listings",
    "suspects": "sedem_stream.cli.commands.listings",
    "review": "sedem_stream.cli.commands.listings",
    "relabel": "sedem_stream.cli.commands.edits",
    "delete": "sedem_stream.cli.commands.edits",
    "undo": "sedem_stream.cli.commands.edits",
    "rebuild": "sedem_stream.cli.commands.edits",
    "forget": "sedem_stream.cli.commands.labels",
    "rename": "sedem_stream.cli.commands.labels",
    "model": "sedem_stream.cli.commands.model",
    "checkpoint": "sedem_stream.cli.commands.checkpoint",
    "bench": "sedem_stream.cli.commands.bench",
}
# Given a Kafka topic in place of a path, `learn` and `predict` come from this module instead.
KAFKA_MODULE = "sedem_stream.cli.commands.kafka"


class LazyGroup(click.Group):
    """A group that imports a command's module only to run the command or to list it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_MODULES:
            return None
        return _load(COMMAND_MODULES[cmd_name], cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, *rest = args
        names_topic = any(word.startswith("kafka://") for word in rest)
        if name in ("learn", "predict") and names_topic:
            return name, _load(KAFKA_MODULE, name), rest
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and report any error that a user can mend as one line."""
        from sedem_client import SedemError
        from sedem_stream.cli.output.display import plain
        from sedem_stream.errors import Refusal

        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click exits quietly, as `sedem predict ... | head` needs.
        except (Refusal, SedemError, OSError) as error:
            line = " ".join(str(error).splitlines())
            raise click.ClickException(plain(line).plain) from error


def _load(module: str, name: str) -> click.Command:
    command: click.Command = getattr(import_module(module), name)
    return command


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sedem-stream")
def main() -> None:
    """A classifier that learns from an endless labelled stream, and serves while it learns."""
