"""The contenders of a benchmark: presets, variations on them, and baselines."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from river import dummy, ensemble, forest, linear_model, naive_bayes, neighbors, preprocessing

from sedem_stream.bench.models.in_process import InProcess
from sedem_stream.bench.models.model import Model
from sedem_stream.bench.models.on_stem import Finetune, OnStem, ReservoirReplay, StreamingLDA
from sedem_stream.bench.models.row_by_row import RowByRow
from sedem_stream.bench.models.served import Served, daemon_with
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.bench.trial import StreamOptions
from sedem_stream.errors import InvalidInput
from sedem_stream.extras import require_extra
from sedem_stream.learner import Learner, Settings, check_stem, find_device, preset


def _offline(family: str, settings: Settings) -> Model:
    require_extra("bench", "an offline baseline")
    from sedem_stream.bench.models.offline import FAMILIES, Offline

    return Offline(FAMILIES[family], settings.seed)


BASELINES: dict[str, Callable[[Settings], Model]] = {
    "finetune": lambda settings: OnStem(Finetune, settings),
    "replay": lambda settings: OnStem(ReservoirReplay, settings),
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
    "boosted-trees": lambda settings: _offline("boosted-trees", settings),
    "logistic": lambda settings: _offline("logistic", settings),
    "kernel-ridge": lambda settings: _offline("kernel-ridge", settings),
}
APPENDIX_BASELINES = ("finetune", "replay", "lda")

Sweep = tuple[str, Sequence[Any]]
"""A setting's name, and the values to try for it while the other settings stay as they are."""


@dataclass(frozen=True)
class Contender:
    name: str
    settings: Settings
    baseline: str | None = None
    """A key of `BASELINES`, or None for the product's own learner."""

    @property
    def takes_images(self) -> bool:
        return self.baseline is None or isinstance(BASELINES[self.baseline](self.settings), OnStem)

    def new_model(self, seed: int, options: StreamOptions) -> Model:
        settings = dataclasses.replace(self.settings, seed=seed)
        if self.baseline:
            return BASELINES[self.baseline](settings)
        device = find_device(options.device)
        check_stem(settings, device)
        if options.daemon:
            return Served(settings, options.device)
        return InProcess(Learner(settings, device))

    def new_daemon(self, seed: int, options: StreamOptions) -> ScratchDaemon:
        return daemon_with(dataclasses.replace(self.settings, seed=seed), options.device)


def list_contenders(
    presets: Sequence[str],
    overrides: Mapping[str, Any],
    sweeps: Sequence[Sweep],
    baselines: Iterable[str],
    *,
    with_appendix: bool = False,
) -> list[Contender]:
    """List each preset with its variations, and then the baselines, on the first preset's stem."""
    contenders = []
    for name in presets:
        base = preset(name, **overrides)
        contenders.append(Contender(name, base))
        appendix_sweeps = _appendix_sweeps(base) if with_appendix else []
        for setting, values in [*appendix_sweeps, *sweeps]:
            for value in values:
                varied = preset(name, **{**overrides, setting: value})
                if varied != base:
                    contenders.append(Contender(f"{name} {setting}={value}", varied))

    appendix_baselines = APPENDIX_BASELINES if with_appendix else ()
    for name in [*appendix_baselines, *baselines]:
        if name not in BASELINES:
            raise InvalidInput(f"unknown baseline {name!r}; choose from {', '.join(BASELINES)}")
        contenders.append(Contender(name, preset(presets[0], **overrides), baseline=name))

    without_repeats = {contender.name: contender for contender in contenders}
    return list(without_repeats.values())


def _appendix_sweeps(base: Settings) -> list[Sweep]:
    """Return the ablations and sweeps of the paper's appendix, around any preset."""
    return [
        ("mask_parents", [0]),
        ("selection", ["oldest", "reservoir", "mir", "cope"]),
        ("diversity_threshold", [0.2, 0.5, 0.8, 0.95]),
        ("buffer_capacity", [max(1, base.buffer_capacity // 4), base.buffer_capacity * 2]),
        ("step_size", [10, 32, 100]),
    ]
