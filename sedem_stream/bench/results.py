"""Finished runs, their summary, and the folder that keeps both."""

import dataclasses
import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sedem_stream.bench.figures import TITLES


@dataclass(frozen=True)
class Run:
    """One contender on one seed."""

    contender: str
    seed: int
    figures: dict[str, float]
    traces: dict[str, list[tuple[int, float]]]
    shifts: list[int]


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None
    """The sample standard deviation over seeds; None for one seed."""


Summary = dict[str, dict[str, Spread]]
"""By contender, then by figure."""


def by_contender(runs: Sequence[Run]) -> dict[str, list[Run]]:
    names = dict.fromkeys(run.contender for run in runs)
    return {name: [run for run in runs if run.contender == name] for name in names}


def summarise(runs: Sequence[Run]) -> Summary:
    summary: Summary = {}
    for contender, own in by_contender(runs).items():
        summary[contender] = {}
        for figure in TITLES:
            if values := [run.figures[figure] for run in own if figure in run.figures]:
                deviation = statistics.stdev(values) if len(values) > 1 else None
                summary[contender][figure] = Spread(statistics.fmean(values), deviation)
    return summary


class RunFolder:
    """Keeps each run as it ends, under a hash of all that determines it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(parents=True, exist_ok=True)

    def find(self, identity: object) -> Run | None:
        file = self._file(identity)
        return Run(**json.loads(file.read_text())) if file.exists() else None

    def keep(self, identity: object, run: Run) -> None:
        write_json(self._file(identity), run)

    def _file(self, identity: object) -> Path:
        return self._path / f"{hashlib.sha256(_as_json(identity).encode()).hexdigest()[:24]}.json"


def write_json(path: Path, value: object) -> None:
    """Whole or not at all, so that an interrupted run leaves nothing half written."""
    draft = path.with_suffix(".partial")
    draft.write_text(_as_json(value) + "\n")
    draft.replace(path)


def _as_json(value: Any) -> str:
    return json.dumps(value, default=dataclasses.asdict, indent=1, allow_nan=False)
