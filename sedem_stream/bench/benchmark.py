"""Runs a scenario on a data set, for every contender and every seed."""

import dataclasses
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import product
from typing import Any

import torch
from rich.markup import escape
from rich.progress import Progress

from sedem_stream.bench.contenders import Contender
from sedem_stream.bench.results import Run, RunFolder, summarise
from sedem_stream.bench.scenarios.registry import SCENARIOS
from sedem_stream.bench.trial import StreamOptions, Trial
from sedem_stream.bench.variations import with_junk, with_shots
from sedem_stream.datasets import Dataset, load, load_whole
from sedem_stream.errors import InvalidInput

# A stream in time order has no random part to hold out, so tuning sees only this start of it.
VALIDATION_SHARE = 1 / 3


@dataclass(frozen=True)
class Benchmark:
    scenario: str
    data: Dataset | None
    """None if the scenario generates its own."""
    options: StreamOptions
    contenders: Sequence[Contender]
    seeds: Sequence[int]

    def __post_init__(self) -> None:
        if self.data is None or not self.data.has_images:
            return
        for contender in self.contenders:
            if not contender.takes_images:
                raise InvalidInput(
                    f"{self.data.name} holds images; {contender.name} takes tables only"
                )

    def run(self, folder: RunFolder, progress: Progress, *, resume: bool) -> list[Run]:
        """Make every run, and save each in `folder`. With `resume`, reuse those that it has."""
        runs: list[Run] = []
        planned = list(product(self.contenders, self.seeds))
        for number, (contender, seed) in enumerate(planned, start=1):
            title = escape(f"{number}/{len(planned)} {contender.name}, seed {seed}")
            identity = self._identity(contender, seed)
            saved = folder.find(identity) if resume else None
            if saved:
                runs.append(dataclasses.replace(saved, contender=contender.name))
                progress.console.print(f"{title}: kept from an earlier run")
            else:
                runs.append(self._run_one(contender, seed, progress, title))
                folder.save(identity, runs[-1])
                progress.console.print(f"{title}: done")
        return runs

    def report(self, runs: Sequence[Run]) -> dict[str, Any]:
        """Describe all that was measured, and on what, for the JSON result."""
        return {
            "scenario": self.scenario,
            "data": {"name": self.data.name, "sha256": self._data_digest} if self.data else None,
            "protocol": self.options,
            "machine": {
                "platform": platform.platform(),
                "cpus": os.cpu_count(),
                "threads": torch.get_num_threads(),
                "versions": {name: version(name) for name in ("sedem-stream", "torch", "river")},
            },
            "summary": summarise(runs),
            "contenders": self.contenders,
            "runs": runs,
        }

    def _run_one(self, contender: Contender, seed: int, progress: Progress, title: str) -> Run:
        bar = progress.add_task(title, total=None)

        def show_progress(taught: int, expected: int | None) -> None:
            progress.update(bar, completed=taught, total=expected)

        run_scenario = SCENARIOS[self.scenario].run
        with Trial(contender, self.options, seed, show_progress) as trial:
            if self.data is None:
                run_scenario(trial)
            elif self.options.shots:
                run_scenario(trial, with_shots(self.data, self.options.shots, seed))
            else:
                run_scenario(trial, self.data)
        progress.remove_task(bar)
        trial.record(learning_seconds=trial.learning_seconds)
        return Run(contender.name, seed, trial.figures, trial.traces, trial.shifts)

    def _identity(self, contender: Contender, seed: int) -> object:
        """Return everything that determines a run's figures."""
        method = contender.baseline, contender.settings, seed, version("sedem-stream")
        return self.scenario, self._data_digest, self.options, method

    @cached_property
    def _data_digest(self) -> str | None:
        return self.data.digest() if self.data else None


def prepare_data(
    scenario_name: str, source: str, test: str | None, label: str | None, options: StreamOptions
) -> Dataset:
    """Load a data set, and divide and reduce it as the scenario and the options ask."""
    scenario = SCENARIOS[scenario_name]
    if scenario.data == "whole":
        share = VALIDATION_SHARE if options.validation else 1
        data = load_whole(source, label).shortened(share * options.fraction)
    else:
        data = _load_with_test_part(source, test, label, multi_label=scenario.is_multi_label)
        if options.validation:
            data = data.for_validation()
        data = data.thinned(options.fraction)
        if options.junk:
            data = with_junk(data)
    if scenario.needs_daemon and data.is_table:
        data = data.with_named_columns()
    return data


def _load_with_test_part(
    source: str, test: str | None, label: str | None, *, multi_label: bool
) -> Dataset:
    if test is None:
        return load(source, label, multi_label=multi_label)
    data = load_whole(source, label, multi_label=multi_label)
    test_data = load_whole(test, label, multi_label=multi_label)
    has_same_shape = test_data.x_train.shape[1:] == data.x_train.shape[1:]
    has_same_label_type = test_data.y_train.dtype.kind == data.y_train.dtype.kind
    if not (has_same_shape and has_same_label_type):
        raise InvalidInput(f"{test} and {source} must have the same columns and kind of label")
    return dataclasses.replace(data, x_test=test_data.x_train, y_test=test_data.y_train)
