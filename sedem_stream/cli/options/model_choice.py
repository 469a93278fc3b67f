"""Which model `predict` and `evaluate` ask: a daemon's, one of its checkpoints, or a file."""

import copy
import functools
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import click

from sedem_client import Client
from sedem_client.encoding import valid_text
from sedem_stream.cli.options.common import EXISTING_FILE, is_on_command_line
from sedem_stream.cli.options.connection import FIRST_CONTACT_SECONDS, with_connection

if TYPE_CHECKING:
    from sedem_stream.in_process import Sedem

# The two have the same `status` and `predict`.
Model: TypeAlias = "Client | Sedem"


@dataclass(frozen=True)
class ModelChoice:
    """An exported file, or else the client's model as it is now or as it was at a checkpoint."""

    client: Client
    checkpoint: str | None = None
    file: Path | None = None

    @property
    def is_live(self) -> bool:
        return self.file is None and self.checkpoint is None

    def open(self) -> Model:
        """Load a file or a checkpoint into this process, or make sure that the daemon is there."""
        if self.file:
            return _load(self.file)
        self.client.wait_until_ready(FIRST_CONTACT_SECONDS)
        if self.checkpoint is None:
            return self.client
        with tempfile.TemporaryDirectory() as folder:
            export = Path(folder, "checkpoint.safetensors")
            # This machine may lack the daemon's encoders.
            self.client.export_checkpoint(self.checkpoint, export, with_encoders=True)
            return _load(export)


def with_model(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that choose a model, and the choice as its first argument."""

    @with_connection
    @click.option(
        "--model-file", type=EXISTING_FILE, help="Use this exported model, with no daemon."
    )
    @click.option("--checkpoint", metavar="NAME", help="Use the model as it was at a checkpoint.")
    @functools.wraps(command)
    def run_with_choice(
        client: Client, model_file: Path | None, checkpoint: str | None, **options: Any
    ) -> None:
        # SEDEM_MODEL may be set for other commands, so only the flag is in conflict.
        if model_file and (is_on_command_line("model") or checkpoint is not None):
            raise click.UsageError("--model-file takes the place of --model and --checkpoint")
        command(ModelChoice(client, checkpoint, model_file), **options)

    return run_with_choice


def with_baseline(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that has a model the options for a second, as the keyword `baseline`."""

    @click.option("--baseline-model", metavar="NAME", help="Compare with this model.")
    @click.option(
        "--baseline-checkpoint",
        metavar="NAME",
        help="Compare with this checkpoint, of --baseline-model if it is given, or of --model.",
    )
    @click.option("--baseline-file", type=EXISTING_FILE, help="Compare with this exported model.")
    @functools.wraps(command)
    def run_with_choice(
        choice: ModelChoice,
        baseline_model: str | None,
        baseline_checkpoint: str | None,
        baseline_file: Path | None,
        **options: Any,
    ) -> None:
        is_in_daemon = baseline_model is not None or baseline_checkpoint is not None
        if baseline_file and is_in_daemon:
            raise click.UsageError(
                "--baseline-file takes the place of --baseline-model and --baseline-checkpoint"
            )
        client = copy.copy(choice.client)  # It shares the connection.
        if baseline_model is not None:
            client.model = valid_text(baseline_model, "the baseline's name")
        baseline = ModelChoice(client, baseline_checkpoint, baseline_file)
        has_baseline = baseline_file or is_in_daemon
        command(choice, baseline=baseline if has_baseline else None, **options)

    return run_with_choice


def _load(file: Path) -> Model:
    from sedem_stream.in_process import Sedem  # It imports torch, which takes seconds.

    return Sedem.load(file)
