"""What a scenario works with: one contender, one seed, and a place for its figures."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, SupportsFloat

import numpy as np

from sedem_client import Client
from sedem_stream.bench.models.model import LabelledBatch, Model
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.bench.usage import cpu_seconds
from sedem_stream.datasets import Labels, Order, Samples, batches, split_order

if TYPE_CHECKING:
    from sedem_stream.bench.contenders import Contender

# These give the paper's tasks: 5 tasks of 2 labels for ten labels, and 20 tasks of 5 for a hundred.
MIN_LABELS_PER_TASK = 2
USUAL_TASKS = 20


@dataclass(frozen=True)
class StreamOptions:
    """How the data is streamed, for every contender alike. Each is an option of the command."""

    per_task: int | None = None
    batch_size: int = 100
    fraction: float = 1.0
    shots: int | None = None
    junk: bool = False
    validation: bool = False
    daemon: bool = False
    device: str = "auto"
    # For the scenario `scorecard`.
    order: str = "shuffled"
    # For the scenario `cascade`.
    target_accuracy: float = 0.95
    teacher_noise: float = 0.03
    late_labels: int = 0

    def labels_per_task(self, labels: Labels) -> int:
        return self.per_task or max(MIN_LABELS_PER_TASK, len(np.unique(labels)) // USUAL_TASKS)


class Trial:
    """One run of a scenario. Leaving its `with` block closes its models and daemons."""

    def __init__(
        self,
        contender: "Contender",
        options: StreamOptions,
        seed: int,
        show_progress: Callable[[int, int | None], None] = lambda taught, expected: None,
    ) -> None:
        self.options = options
        self.seed = seed
        # This generator must differ from that of the orders, which takes the bare seed.
        self.random = np.random.default_rng([seed, 1])
        self.figures: dict[str, float] = {}
        self.traces: dict[str, list[tuple[int, float]]] = {}
        """Figures along the stream, each as pairs of the samples learned and a value."""
        self.shifts: list[int] = []
        """The positions at which the stream's distribution truly changed."""
        self.learning_seconds = 0.0
        """The CPU time that all its models have taken to learn."""
        self.expected_samples: int | None = None
        """How many samples the scenario will teach in all, for the progress bar."""
        self._taught_samples = 0
        self._contender = contender
        self._show_progress = show_progress
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def new_model(self) -> Model:
        model = self._contender.new_model(self.seed, self.options)
        self._resources.callback(model.close)
        return model

    def new_daemon(self) -> ScratchDaemon:
        """Start a daemon with the contender's settings, for a scenario that needs a client."""
        return self._resources.enter_context(self._contender.new_daemon(self.seed, self.options))

    def task_order(self, labels: Labels) -> Order:
        """Return the order in which one task follows another."""
        return split_order(labels, self.options.labels_per_task(labels), self.seed)

    def teach(self, model: Model, x: Samples, y: Labels) -> float:
        """Stream the samples to a model in the order given, and return its CPU time."""
        before = cpu_seconds(model.pid)
        model.learn(self._batches(x, y))
        seconds = cpu_seconds(model.pid) - before
        self.learning_seconds += seconds
        return seconds

    def teach_client(self, daemon: ScratchDaemon, client: Client, x: Samples, y: Labels) -> float:
        """Stream the samples to a daemon, and return its CPU time, including the final fit."""

        def learn_and_fit() -> None:
            client.learn_stream(self._batches(x, y))
            client.status()

        seconds = daemon.cpu_seconds_for(learn_and_fit)
        self.learning_seconds += seconds
        return seconds

    def record(self, **figures: SupportsFloat | None) -> None:
        """Keep figures that `figures.FIGURES` names. None and NaN stand for not measurable."""
        for name, value in figures.items():
            if value is not None and math.isfinite(value):
                self.figures[name] = float(value)

    def record_growth(self, model: Model) -> None:
        if growth := model.growth():
            self.record(
                experts=growth.experts,
                million_parameters=growth.parameters / 1e6,
                drifts=growth.drifts,
            )

    def trace(self, samples_learned: int, **figures: float) -> None:
        """Add a point to each of these traces."""
        for name, value in figures.items():
            if math.isfinite(value):
                self.traces.setdefault(name, []).append((int(samples_learned), float(value)))

    def _batches(self, x: Samples, y: Labels) -> Iterator[LabelledBatch]:
        for inputs, labels in batches(x, y, self.options.batch_size):
            yield inputs, labels
            self._taught_samples += len(labels)
            self._show_progress(self._taught_samples, self.expected_samples)
