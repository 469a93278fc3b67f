"""A scenario on a data set: every contender on every seed, with progress and resumption."""

import dataclasses
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from itertools import product
from typing import Any, Self

import torch
from rich.markup import escape
from rich.progress import Progress

from sedem_stream.bench.contenders import Contender
from sedem_stream.bench.results import Run, RunFolder, summarise
from sedem_stream.bench.scenarios import SCENARIOS
from sedem_stream.bench.trial import Protocol, Trial
from sedem_stream.bench.variations import with_junk, with_shots
from sedem_stream.datasets import Dataset, load, load_whole
from sedem_stream.errors import InvalidInput

# A stream in time order has no random part to hold out, so tuning sees only its start.
VALIDATION_SHARE = 1 / 3


@dataclass(frozen=True)
class Benchmark:
    scenario: str
    data: Dataset | None
    protocol: Protocol
    contenders: Sequence[Contender]
    seeds: Sequence[int]

    @classmethod
    def prepare(
        cls,
        scenario: str,
        source: str | None,
        test: str | None,
        label: str | None,
        protocol: Protocol,
        contenders: Sequence[Contender],
        seeds: Sequence[int],
    ) -> Self:
        data = None
        if source and SCENARIOS[scenario].data == "whole":
            share = protocol.fraction * (VALIDATION_SHARE if protocol.validation else 1)
            data = load_whole(source, label).shortened(share)
        elif source:
            data = _with_test(source, test, label) if test else load(source, label)
            data = data.for_validation() if protocol.validation else data
            data = data.thinned(protocol.fraction)
            data = with_junk(data) if protocol.junk else data
        on_rows = [contender.name for contender in contenders if contender.reads_rows]
        if data and data.has_images and on_rows:
            raise InvalidInput(f"{data.name} holds images; {on_rows[0]} takes tables only")
        return cls(scenario, data, protocol, contenders, seeds)

    def run(self, folder: RunFolder, progress: Progress, *, resume: bool) -> list[Run]:
        runs: list[Run] = []
        planned = list(product(self.contenders, self.seeds))
        for number, (contender, seed) in enumerate(planned, start=1):
            title = escape(f"{number}/{len(planned)} {contender.name}, seed {seed}")
            identity = self._identity(contender, seed)
            if resume and (kept := folder.find(identity)):
                runs.append(dataclasses.replace(kept, contender=contender.name))
                progress.console.print(f"{title}: kept from an earlier run")
                continue
            runs.append(self._run_one(contender, seed, progress, title))
            folder.keep(identity, runs[-1])
            progress.console.print(f"{title}: done")
        return runs

    def report(self, runs: Sequence[Run]) -> dict[str, Any]:
        """All that was measured, and on what."""
        return {
            "scenario": self.scenario,
            "data": self.data and {"name": self.data.name, "sha256": self._data_digest},
            "protocol": self.protocol,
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
        trial = Trial(
            self.protocol,
            seed,
            build=partial(contender.build, seed, self.protocol),
            advance=partial(progress.advance, bar),
            expect=lambda samples: progress.update(bar, total=samples),
        )
        data, shots = self.data, self.protocol.shots
        data = with_shots(data, shots, seed) if data and shots else data
        arguments: list[Any] = [trial, data] if data else [trial]
        with trial.models:
            SCENARIOS[self.scenario].run(*arguments)
        progress.remove_task(bar)
        trial.record(learning_seconds=trial.learning_seconds)
        return Run(contender.name, seed, trial.figures, trial.traces, trial.shifts)

    def _identity(self, contender: Contender, seed: int) -> object:
        method = contender.baseline, contender.settings, seed, version("sedem-stream")
        return self.scenario, self._data_digest, self.protocol, method

    @cached_property
    def _data_digest(self) -> str | None:
        return self.data.digest() if self.data else None


def _with_test(source: str, test: str, label: str | None) -> Dataset:
    data, other = load_whole(source, label), load_whole(test, label)
    x, y = other.x_train, other.y_train
    if x.shape[1:] != data.x_train.shape[1:] or y.dtype.kind != data.y_train.dtype.kind:
        raise InvalidInput(f"{test} and {source} must have the same columns and kind of label")
    return dataclasses.replace(data, x_test=x, y_test=y)
