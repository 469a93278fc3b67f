"""The options of `sedem predict --teacher`, for a file, a pipe or a topic."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

from sedem_client import Cascade, Client
from sedem_stream.cli.options.common import is_on_command_line
from sedem_stream.extras import require_extra


@dataclass(frozen=True)
class TeacherOptions:
    """A language model's endpoint, and how it is to be consulted."""

    url: str
    model_name: str
    timeout_seconds: float
    concurrent_calls: int
    source_name: str
    target_accuracy: float

    def cascade(self, client: Client, note: Callable[[str], object]) -> Cascade:
        """Put the client's model in front of this teacher. Each kind of failure is noted once."""
        require_extra("teacher", "--teacher")
        from sedem_stream.cli.llm import LanguageModel, LanguageModelCascade

        note_once = functools.cache(note)
        teacher = LanguageModel(self.url, self.model_name, self.timeout_seconds, client, note_once)
        return LanguageModelCascade(
            client,
            teacher,
            self.target_accuracy,
            source=self.source_name,
            new_labels=False,
            attempts=1,  # The OpenAI library retries by itself.
            concurrency=self.concurrent_calls,
        )


def with_teacher(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the options for a teacher, as the keyword argument `teacher` or None."""

    @click.option(
        "--teacher",
        "teacher_url",
        metavar="URL",
        help="Ask this OpenAI-compatible endpoint when the model is unsure, and learn from its "
        "replies. Put its API key in SEDEM_TEACHER_KEY.",
    )
    @click.option("--teacher-model", metavar="NAME", help="Ask this model at the endpoint.")
    @click.option(
        "--teacher-timeout",
        type=click.FloatRange(0, min_open=True),
        default=30.0,
        show_default=True,
        help="Wait this many seconds for each reply.",
    )
    @click.option(
        "--teacher-calls",
        type=click.IntRange(1),
        default=8,
        show_default=True,
        help="Make up to this many calls to the teacher at once.",
    )
    @click.option(
        "--teacher-source",
        default="teacher",
        show_default=True,
        help="Name the teacher's labels, so that `sedem undo` can take them back.",
    )
    @click.option(
        "--target-accuracy",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        default=0.95,
        show_default=True,
        help="Keep this share of the model's own answers in agreement with the teacher.",
    )
    @functools.wraps(command)
    def run_with_teacher(
        *arguments: Any,
        teacher_url: str | None,
        teacher_model: str | None,
        teacher_timeout: float,
        teacher_calls: int,
        teacher_source: str,
        target_accuracy: float,
        **options: Any,
    ) -> Any:
        if teacher_url is None:
            if teacher_model or is_on_command_line("target_accuracy"):
                raise click.UsageError("--teacher-model and --target-accuracy need --teacher")
            return command(*arguments, teacher=None, **options)
        teacher = TeacherOptions(
            url=teacher_url,
            # A server with one model accepts an empty name. Any other's refusal is reported.
            model_name=teacher_model or "",
            timeout_seconds=teacher_timeout,
            concurrent_calls=teacher_calls,
            source_name=teacher_source,
            target_accuracy=target_accuracy,
        )
        return command(*arguments, teacher=teacher, **options)

    return run_with_teacher
