"""The scenarios by name. A function's docstring is its command's help."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sedem_stream.bench.scenarios import corrections, drift, orders, scarcity, strain, tables
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Trial, Dataset], None] | Callable[[Trial], None]
    data: Literal["held out", "whole", "generated"] = "held out"
    """Whether it takes a data set with a test part, one without, or none."""


SCENARIOS = {
    "split": Scenario(orders.split),
    "blurry": Scenario(orders.blurry),
    "shuffled": Scenario(orders.shuffled),
    "recurring": Scenario(orders.recurring),
    "new-look": Scenario(drift.new_look),
    "swap": Scenario(drift.swap),
    "few-shot": Scenario(scarcity.few_shot),
    "rare": Scenario(scarcity.rare),
    "unknown": Scenario(scarcity.unknown),
    "corrections": Scenario(corrections.corrections),
    "noisy-labels": Scenario(strain.noisy_labels),
    "random-labels": Scenario(strain.random_labels, "generated"),
    "many-labels": Scenario(strain.many_labels, "generated"),
    "prequential": Scenario(tables.prequential, "whole"),
    "late-column": Scenario(tables.late_column, "generated"),
}
