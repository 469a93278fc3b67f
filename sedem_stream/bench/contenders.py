"""Who takes part in a benchmark: presets, variations on them, and baselines."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from river import dummy, ensemble, forest, linear_model, naive_bayes, neighbors, preprocessing

from sedem_stream.bench.models import Model
from sedem_stream.bench.models.in_process import InProcess
from sedem_stream.bench.models.on_stem import Finetune, OnStem, Replay, StreamingLDA
from sedem_stream.bench.models.row_by_row import RowByRow
from sedem_stream.bench.trial import Protocol
from sedem_stream.errors import InvalidInput
from sedem_stream.extras import require_extra
from sedem_stream.learner import Learner, Settings, check_stem, find_device, preset


def _offline(candidates: str, settings: Settings) -> Model:
    require_extra("bench", "an offline baseline")
    from sedem_stream.bench.models import offline

    return offline.Offline(getattr(offline, candidates), settings.seed)


BASELINES: dict[str, Callable[[Settings], Model]] = {
    "finetune": lambda settings: OnStem(Finetune, settings),
    "replay": lambda settings: OnStem(Replay, settings),
    "lda": lambda settings: OnStem(StreamingLDA, settings),
    "river-bayes": lambda settings: RowByRow(naive_bayes.GaussianNB()),
    "river-forest": lambda settings: RowByRow(forest.ARFClassifier(seed=settings.seed)),
    "river-knn": lambda settings: RowByRow(
        preprocessing.StandardScaler() | neighbors.KNNClassifier()
    ),
    "river-srp": lambda settings: RowByRow(ensemble.SRPClassifier(seed=settings.seed)),
    "river-softmax": lambda settings: RowByRow(
        preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
    ),
    "last-label": lambda settings: RowByRow(dummy.NoChangeClassifier()),
    "boosted-trees": lambda settings: _offline("boosted_trees", settings),
    "logistic": lambda settings: _offline("logistic", settings),
    "kernel-ridge": lambda settings: _offline("kernel_ridges", settings),
}

Sweeps = Sequence[tuple[str, Sequence[Any]]]
"""Settings to vary one at a time, each with its values."""


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Settings
    baseline: str | None = None

    @property
    def reads_rows(self) -> bool:
        return bool(self.baseline) and not isinstance(self.build(0, Protocol()), OnStem)

    def build(self, seed: int, protocol: Protocol) -> Model:
        settings = dataclasses.replace(self.settings, seed=seed)
        if self.baseline:
            return BASELINES[self.baseline](settings)
        device = find_device(protocol.device)
        check_stem(settings, device)
        if protocol.daemon:
            from sedem_stream.bench.models.served import Served

            return Served(settings, protocol.device)
        return InProcess(Learner(settings, device))


def line_up(
    presets: Sequence[str],
    overrides: Mapping[str, Any],
    sweeps: Callable[[Settings], Sweeps],
    baselines: Iterable[str],
) -> list[Contender]:
    """Each preset followed by its variations, then the baselines on the first preset's stem."""
    contenders = []
    for name in presets:
        base = preset(name, **overrides)
        contenders.append(Contender(name, base))
        for setting, values in sweeps(base):
            varied = [(value, preset(name, **{**overrides, setting: value})) for value in values]
            contenders += [
                Contender(f"{name} {setting}={value}", settings)
                for value, settings in varied
                if settings != base
            ]
    for name in baselines:
        if name not in BASELINES:
            raise InvalidInput(f"unknown baseline {name!r}; choose from {', '.join(BASELINES)}")
        contenders.append(Contender(name, preset(*presets[:1], **overrides), name))
    return list({contender.name: contender for contender in contenders}.values())


def appendix_sweeps(base: Settings) -> Sweeps:
    """The ablations and sweeps of the paper's appendix, around any preset."""
    return [
        ("mask_parents", [0]),
        ("selection", ["oldest", "reservoir", "mir", "cope"]),
        ("diversity_threshold", [0.2, 0.5, 0.8, 0.95]),
        ("buffer_capacity", [max(1, base.buffer_capacity // 4), base.buffer_capacity * 2]),
        ("step_size", [10, 32, 100]),
    ]
