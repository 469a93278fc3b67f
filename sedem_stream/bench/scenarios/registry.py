"""The scenarios by the names of their commands. A function's docstring is its command's help."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from sedem_stream.bench.scenarios import drift, orders, scarcity, stress, tables, triage
from sedem_stream.bench.scenarios.cascade import cascade
from sedem_stream.bench.scenarios.multi_label import multi_label
from sedem_stream.bench.scenarios.scorecard import scorecard


@dataclass(frozen=True)
class Scenario:
    run: Callable[..., None]
    """Takes a `Trial` and, unless the data is generated, a `Dataset`."""
    data: Literal["held out", "whole", "generated"] = "held out"
    """Whether it takes a data set with a test part, one without, or none."""
    needs_daemon: bool = False
    """Whether it uses calls of the client that the baselines do not have."""
    is_multi_label: bool = False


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
    "corrections": Scenario(triage.corrections),
    "suspects": Scenario(triage.suspects, needs_daemon=True),
    "review": Scenario(triage.review, needs_daemon=True),
    "noisy-labels": Scenario(stress.noisy_labels),
    "random-labels": Scenario(stress.random_labels, data="generated"),
    "many-labels": Scenario(stress.many_labels, data="generated"),
    "prequential": Scenario(tables.prequential, data="whole"),
    "late-column": Scenario(tables.late_column, data="generated"),
    "scorecard": Scenario(scorecard, needs_daemon=True),
    "multi-label": Scenario(multi_label, needs_daemon=True, is_multi_label=True),
    "cascade": Scenario(cascade, data="whole", needs_daemon=True),
}
