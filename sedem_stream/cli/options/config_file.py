"""The `--config` file of `sedem serve`, and the model settings that it and `--set` give."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from sedem_stream.errors import InvalidInput

# The key under which click's context holds the file's `[settings]` table.
_FILE_SETTINGS = "sedem.settings"


def read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Make the file's values the options' defaults, so that flags and variables override them."""
    if path is None:
        return
    try:
        config = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}") from None

    settings = config.pop("settings", {})
    if not isinstance(settings, dict):
        raise InvalidInput(f"in {path}, settings must be a table")
    context.meta[_FILE_SETTINGS] = settings

    options = {option.name: option for option in context.command.params if option.expose_value}
    context.default_map = {}
    for key, value in config.items():
        name = key.lower().replace("-", "_")
        if name not in options:
            raise InvalidInput(f"{path} has the key {key!r}, which is no option of `sedem serve`")
        # As text, a value is checked just as it would be on the command line.
        texts = [str(each) for each in value] if isinstance(value, list) else [str(value)]
        if options[name].multiple:
            context.default_map[name] = texts
        elif len(texts) == 1:
            context.default_map[name] = texts[0]
        else:
            raise InvalidInput(f"in {path}, {key} takes one value")


def read_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """Return the file's `[settings]`, overridden by each `--set KEY=VALUE`."""
    settings = dict(click.get_current_context().meta.get(_FILE_SETTINGS, {}))
    for assignment in assignments:
        key, equals_sign, text = assignment.partition("=")
        if not equals_sign:
            raise InvalidInput(f"--set takes KEY=VALUE, not {assignment!r}")
        settings[key.strip()] = _toml_value(text)
    return settings


def _toml_value(text: str) -> Any:
    """Read a TOML value, or else take the text as a string that lacks its quotation marks."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip()
