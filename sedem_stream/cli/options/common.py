"""The building blocks of options, and the single options that several commands take."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def env_option(flag: str, **attributes: Any) -> Callable[[Command], Command]:
    """Declare an option that is also an environment variable: `--data-dir` is `SEDEM_DATA_DIR`."""
    variable = "SEDEM_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    return click.option(flag, envvar=variable, **attributes)


def add_options(command: Command, options: Sequence[Decorator]) -> Command:
    """Add options to a command, so that its help lists them in the given order."""
    for option in reversed(options):
        command = option(command)
    return command


def is_on_command_line(parameter: str) -> bool:
    """Say whether a value was given as a flag, and not by a variable, a file or a default."""
    source = click.get_current_context().get_parameter_source(parameter)
    return source is click.core.ParameterSource.COMMANDLINE


source_option = click.option(
    "--source",
    "source_name",
    metavar="NAME",
    help="Name these writes, so that `sedem undo NAME` can take them back.",
)
prior_option = click.option(
    "--prior",
    type=click.Choice(["equal", "observed"]),
    help="Take all labels to be equally likely, or as common as they have been. "
    "The default is the model's own prior.",
)
log_format_option = env_option(
    "--log-format",
    type=click.Choice(["text", "json"]),
    default="text",
    help="Write the log as text, or as one JSON object on each line.",
)
