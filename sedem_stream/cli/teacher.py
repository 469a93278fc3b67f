"""`sedem predict --teacher`, for a file, a pipe or a topic."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from sedem_client import Answers, Cascade, Client, Prediction
from sedem_stream.cli.files import note
from sedem_stream.extras import require_extra

if TYPE_CHECKING:
    from sedem_stream.cli.llm import LanguageModel

_OPTIONS = [
    click.option(
        "--teacher",
        metavar="URL",
        help="Ask this OpenAI-compatible endpoint when unsure, and learn from it. "
        "Its key is in SEDEM_TEACHER_KEY.",
    ),
    click.option("--teacher-model", metavar="NAME", help="The endpoint's model."),
    click.option(
        "--teacher-timeout",
        type=click.FloatRange(0, min_open=True),
        default=30.0,
        show_default=True,
        help="Seconds to wait for each reply.",
    ),
    click.option(
        "--teacher-calls",
        type=click.IntRange(1),
        default=8,
        show_default=True,
        help="Calls to have under way at once.",
    ),
    click.option(
        "--teacher-source",
        default="teacher",
        show_default=True,
        help="Names the teacher's labels, for `sedem undo`.",
    ),
    click.option(
        "--target-accuracy",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.95,
        show_default=True,
        help="How often the model's own answers are to agree with the teacher.",
    ),
]


class LanguageCascade(Cascade):
    """It keeps the teacher's prompt up with the model's labels."""

    teacher: "LanguageModel"

    def resolve(self, x: Any, ids: list[str], prediction: Prediction | None) -> Answers:
        self.teacher.refresh()
        return super().resolve(x, ids, prediction)


def teacher_options(command: Callable[..., Any]) -> Callable[..., Any]:
    return functools.reduce(lambda to, flag: flag(to), reversed(_OPTIONS), command)


def cascade_of(
    client: Client, flags: dict[str, Any], report: Callable[[str], object] = note
) -> Cascade | None:
    """Take the values of `teacher_options` out of `flags`. It reports each kind of failure once."""
    url, target = flags.pop("teacher"), flags.pop("target_accuracy")
    name, seconds, calls, source = (
        flags.pop(f"teacher_{each}") for each in ("model", "timeout", "calls", "source")
    )
    if url is None:
        source_of = click.get_current_context().get_parameter_source
        if name or source_of("target_accuracy") is not click.core.ParameterSource.DEFAULT:
            raise click.UsageError("--teacher-model and --target-accuracy need --teacher")
        return None
    require_extra("teacher", "--teacher")
    from sedem_stream.cli.llm import LanguageModel

    # A server with one model takes any name, or an empty one. Others refuse, and that is reported.
    teacher = LanguageModel(url, name or "", seconds, client, functools.cache(report))
    return LanguageCascade(
        client, teacher, target, source=source, new_labels=False, attempts=1, concurrency=calls
    )
