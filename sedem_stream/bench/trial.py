"""What a scenario works with: one contender, one seed, and somewhere to put its figures."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import SupportsFloat

import numpy as np

from sedem_stream.bench.models import LabelledBatch, Model
from sedem_stream.bench.usage import cpu_seconds
from sedem_stream.datasets import Labels, Samples, batches, split_order
from sedem_stream.datasets.orders import Order

# The paper's 5 tasks of 2 labels and 20 tasks of 5 both follow from these.
LEAST_PER_TASK = 2
USUAL_MOST_TASKS = 20


@dataclass(frozen=True)
class Protocol:
    """How the data is streamed. It is the same for every contender."""

    per_task: int | None = None
    batch_size: int = 100
    fraction: float = 1.0
    shots: int | None = None
    junk: bool = False
    validation: bool = False
    daemon: bool = False
    device: str = "auto"

    def labels_per_task(self, labels: Labels) -> int:
        return self.per_task or max(LEAST_PER_TASK, len(np.unique(labels)) // USUAL_MOST_TASKS)


@dataclass
class Trial:
    protocol: Protocol
    seed: int
    build: Callable[[], Model]
    advance: Callable[[int], None] = lambda samples: None
    expect: Callable[[int], None] = lambda samples: None
    """Tells the progress bar how many samples the whole trial will teach."""
    figures: dict[str, float] = field(default_factory=dict)
    traces: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """Figures along the stream, as (samples learned, value)."""
    shifts: list[int] = field(default_factory=list)
    """Where the stream truly changed."""

    def __post_init__(self) -> None:
        # Apart from the orders' generator, which takes the bare seed.
        self.random = np.random.default_rng([self.seed, 1])
        self.learning_seconds = 0.0
        self.models = ExitStack()

    def new_model(self) -> Model:
        model = self.build()
        self.models.callback(model.close)
        return model

    def order(self, labels: Labels) -> Order:
        """Task by task, for the scenarios that are about something other than order."""
        return split_order(labels, self.protocol.labels_per_task(labels), self.seed)

    def teach(self, model: Model, x: Samples, y: Labels) -> float:
        """Stream the samples as they stand, and return the CPU seconds that it took."""

        def stream() -> Iterator[LabelledBatch]:
            for batch in batches(x, y, self.protocol.batch_size):
                yield batch
                self.advance(len(batch[1]))

        start = cpu_seconds(model.pid)
        model.learn(stream())
        seconds = cpu_seconds(model.pid) - start
        self.learning_seconds += seconds
        return seconds

    def record(self, **figures: SupportsFloat) -> None:
        """Keep figures, each named in `figures.TITLES`. NaN stands for not measurable."""
        self.figures |= {name: float(v) for name, v in figures.items() if math.isfinite(v)}

    def record_growth(self, model: Model) -> None:
        if growth := model.growth():
            self.record(
                experts=growth.experts,
                million_parameters=growth.parameters / 1e6,
                drifts=growth.drifts,
            )

    def trace(self, at: int, **figures: float) -> None:
        for name, value in figures.items():
            if math.isfinite(value):
                self.traces.setdefault(name, []).append((int(at), float(value)))
