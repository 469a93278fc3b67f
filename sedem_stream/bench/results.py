"""Finished runs, their summary, and the folder that keeps both."""

import dataclasses
import hashlib
import json
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sedem_stream.bench.figures import FIGURES


@dataclass(frozen=True)
class Run:
    """What one contender scored with one seed. The fields are those of its `Trial`."""

    contender: str
    seed: int
    figures: dict[str, float]
    traces: dict[str, list[tuple[int, float]]]
    shifts: list[int]


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None
    """The sample standard deviation over the seeds, or None if there is only one."""


Summary = dict[str, dict[str, Spread]]
"""The spread over the seeds, by contender and then by figure."""


def by_contender(runs: Sequence[Run]) -> dict[str, list[Run]]:
    groups: dict[str, list[Run]] = {}
    for run in runs:
        groups.setdefault(run.contender, []).append(run)
    return groups


def summarise(runs: Sequence[Run]) -> Summary:
    summary: Summary = {}
    for contender, its_runs in by_contender(runs).items():
        summary[contender] = {}
        for figure in FIGURES:
            values = [run.figures[figure] for run in its_runs if figure in run.figures]
            if values:
                deviation = statistics.stdev(values) if len(values) > 1 else None
                summary[contender][figure] = Spread(statistics.fmean(values), deviation)
    return summary


class RunFolder:
    """A folder of finished runs. Each is named by a hash of everything that determines it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(parents=True, exist_ok=True)

    def find(self, identity: object) -> Run | None:
        file = self._file(identity)
        return Run(**json.loads(file.read_text())) if file.exists() else None

    def save(self, identity: object, run: Run) -> None:
        write_json(self._file(identity), run)

    def _file(self, identity: object) -> Path:
        digest = hashlib.sha256(_as_json(identity).encode()).hexdigest()
        return self._path / f"{digest[:24]}.json"


def write_json(path: Path, value: object) -> None:
    """Write the file atomically, so that an interrupted run leaves nothing half written."""
    draft = path.with_suffix(".partial")
    draft.write_text(_as_json(value) + "\n")
    draft.replace(path)


def _as_json(value: Any) -> str:
    return json.dumps(value, default=dataclasses.asdict, indent=1, allow_nan=False)
