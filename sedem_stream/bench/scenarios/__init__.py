"""The scenarios by name. A function's docstring is its command's help."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sedem_stream.bench.scenarios import drift, orders, scarcity, strain, tables
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset


@dataclass(frozen=True)
class Scenario:
    run: Callable[[Trial, Dataset], None] | Callable[[Trial], None]
    data: Literal["held out", "whole", "generated"] = "held out"
    """Whether it takes a data set with a test part, one without, or none."""
    takes_order: bool = False


SCENARIOS = {
    "split": Scenario(orders.split),
    "blurry": Scenario(orders.blurry),
    "shuffled": Scenario(orders.shuffled),
    "recurring": Scenario(orders.recurring),
    "new-look": Scenario(drift.new_look, takes_order=True),
    "swap": Scenario(drift.swap),
    "few-shot": Scenario(scarcity.few_shot, takes_order=True),
    "rare": Scenario(scarcity.rare, takes_order=True),
    "unknown": Scenario(scarcity.unknown, takes_order=True),
    "noisy-labels": Scenario(strain.noisy_labels, takes_order=True),
    "random-labels": Scenario(strain.random_labels, "generated"),
    "many-labels": Scenario(strain.many_labels, "generated", takes_order=True),
    "prequential": Scenario(tables.prequential, "whole"),
    "late-column": Scenario(tables.late_column, "generated"),
}
