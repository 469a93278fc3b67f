"""Boosted trees on a table's memory, by LightGBM (Ke et al., 2017).

One model is grown for each fold of the samples, on the other folds. A query gets their mean, and a
fitted sample the answer of the one model that never saw it. The same folds say when to stop.
Where samples have several labels, each label's trees solve a binary problem of their own.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import expit, logit

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import Weight
from sedem_stream.learner.sources.booster import Booster
from sedem_stream.learner.sources.points import CATEGORY_MODULUS, has_cells
from sedem_stream.learner.sources.targets import Targets

if TYPE_CHECKING:
    from lightgbm import Dataset

FOLDS = 4
# These were chosen on validation rows of ten tables, where nearby values did about as well.
PARAMETERS = {
    "learning_rate": 0.15,
    "num_leaves": 24,
    "min_data_in_leaf": 5,
    "path_smooth": 10,
    "lambda_l2": 1,
    "feature_fraction": 0.5,
    "min_data_per_group": 10,
    "max_cat_to_onehot": 8,
    # On one thread, the same samples give the same trees on any number of cores.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
PATIENCE_ROUNDS = 6
# Where labels are easy, the loss would otherwise go on falling by nothing for every round.
LEAST_GAIN_NATS = 1e-4
# A tree looks at no more columns than this, so a wide table costs no more than a narrow one.
MOST_COLUMNS_PER_TREE = 64
# A small table's time goes to searching its histograms, so they get a bin for this many samples.
SAMPLES_PER_BIN = 16
BINS = (31, 255)
# A label needs a few leaves' worth of samples in every fold.
LEAST_LABEL_SAMPLES = 16
# Each label has trees of its own, so with more labels they would cost more than all the rest.
MOST_LABELS = 32
# A rarer category, such as an id, could not fill a leaf. It is read as a gap.
LEAST_CATEGORY_SAMPLES = 5


@dataclass(frozen=True)
class TreeInputs:
    """Turns cells into LightGBM's matrix: the numbers, then a code for each category."""

    numeric: Ids
    """The columns that hold a number."""
    categorical: Ids
    """The columns that hold a category which is common enough."""
    categories: Floats
    """Those categories' fingerprints, ascending. A fingerprint also tells its column."""
    codes: Ids
    """Each one's number within its column."""
    has_remainders: bool
    """Whether some samples come from format 2, and so all are compared as it kept them."""

    @classmethod
    def of(cls, cells: Floats) -> Self:
        has_remainders = bool((cells[..., CATEGORY] < CATEGORY_MODULUS).any())
        keys = _category_keys(cells, has_remainders)
        is_filled = ~np.isnan(keys)
        categories, first, counts = np.unique(
            keys[is_filled], return_index=True, return_counts=True
        )
        is_common = counts >= LEAST_CATEGORY_SAMPLES
        by_column = Groups.by(np.nonzero(is_filled)[1][first[is_common]])
        numeric = np.flatnonzero(~np.isnan(cells[..., NUMBER]).all(0))
        codes = by_column.counts_after()
        return cls(numeric, by_column.keys, categories[is_common], codes, has_remainders)

    @property
    def columns(self) -> Ids:
        """The table's column behind each of the matrix's."""
        return np.concatenate([self.numeric, self.categorical])

    def __call__(self, cells: Floats) -> Floats:
        numbers = cells[..., NUMBER].take(self.numeric, 1)
        if not len(self.categorical):
            return numbers
        keys = _category_keys(cells, self.has_remainders).take(self.categorical, 1)
        places = np.minimum(self.categories.searchsorted(keys), len(self.categories) - 1)
        codes = np.where(self.categories[places] == keys, self.codes[places], np.nan)
        return np.concatenate([numbers, codes], 1)


@dataclass(frozen=True)
class BoostedTrees:
    inputs: TreeInputs
    labels: Ids
    frequencies: Floats
    models: list[bytes]
    """One for each fold, in LightGBM's own text format."""
    folds: Ids
    """For each fitted sample, the model that never saw it; NONE if none did."""
    is_multi_label: bool = False

    @classmethod
    def fit(cls, cells: Floats, targets: Targets, most_rounds: int, seed: int) -> Self | None:
        """Grow the trees, unless the samples are too few or their labels too many."""
        rows = np.flatnonzero(has_cells(cells))
        targets = targets[rows]
        is_multi_label = targets.is_evidence is not None
        is_common = targets.counts >= LEAST_LABEL_SAMPLES
        if is_multi_label:
            is_common &= targets.evidence_counts - targets.counts >= LEAST_LABEL_SAMPLES
            is_common[(-targets.counts * is_common).argsort(stable=True)[MOST_LABELS:]] = False
        if not 2 - is_multi_label <= is_common.sum() <= MOST_LABELS:
            return None
        is_kept = targets.is_present[:, is_common].any(1) | is_multi_label
        rows, targets = rows[is_kept], targets.select(np.flatnonzero(is_kept), is_common)
        inputs = TreeInputs.of(cells[rows])
        matrix = inputs(cells[rows])
        if not _varies(matrix):
            return None
        folds = np.full(len(cells), NONE)
        folds[rows] = Groups.by(targets.leads).counts_after() % FOLDS
        if is_multi_label:
            # Many lead labels have a sample or two, which would all fall into the first folds.
            folds[rows] = (folds[rows] + targets.leads) % FOLDS
        models = _grow(matrix, targets, folds[rows], len(inputs.numeric), most_rounds, seed)
        return cls(inputs, targets.labels, targets.frequencies, models, folds, is_multi_label)

    @property
    def weights(self) -> list[Weight]:
        return [Weight(0.5, 0.3)]

    def scores(self, queries: Queries, left_out: Ids | None) -> Floats:
        matrix = self.inputs(queries.cells)
        folds = None if left_out is None else np.where(left_out == NONE, NONE, self.folds[left_out])
        raw = self._mean(matrix) if folds is None else self._by_folds(matrix, folds)
        # With two labels, LightGBM gives only the second one's log odds.
        logits = np.zeros((len(matrix), len(self.labels)))
        logits[:, -raw.shape[1] :] = raw
        # Binary trees start from each label's own log odds, and so give departures already.
        if not self.is_multi_label:
            logits -= np.logaddexp.reduce(logits, 1, keepdims=True) + np.log(self.frequencies)
        return (logits * has_cells(queries.cells)[:, None])[..., None]

    def gains(self, columns: int) -> Floats:
        """Add up how much the splits on each of the table's columns lowered the loss."""
        gains = np.sum([booster.gains() for booster in self._boosters], 0)
        return np.bincount(self.inputs.columns, gains, columns).astype(float)

    def _mean(self, matrix: Floats) -> Floats:
        first, *others = (booster.raw_scores(matrix) for booster in self._boosters)
        return sum(others, first) / FOLDS

    def _by_folds(self, matrix: Floats, folds: Ids) -> Floats:
        """Have each row scored by the model of its fold, or with NONE by all of them."""
        raw = np.empty((len(matrix), self._boosters[0].outputs))
        for fold in set(folds.tolist()):
            score = self._mean if fold == NONE else self._boosters[fold].raw_scores
            raw[folds == fold] = score(matrix[folds == fold])
        return raw

    @cached_property
    def _boosters(self) -> list[Booster]:
        return list(map(Booster, self.models))


class _BinaryLoss:
    """Each label's log loss on the samples that are evidence on it. LightGBM has no such mask.

    A data set's "label" is the number of its row among the targets.
    """

    def __init__(self, targets: Targets) -> None:
        assert targets.is_evidence is not None
        self._is_present, self._is_evidence = targets.is_present, targets.is_evidence
        self._base_logits = logit(targets.frequencies)

    def derivatives(self, raw: Any, data: "Dataset") -> tuple[Floats, Floats]:
        logits, is_present, is_evidence = self._read(raw, data)
        probabilities = expit(logits)
        gradients = (probabilities - is_present) * is_evidence
        curvatures = probabilities * (1 - probabilities) * is_evidence
        return gradients.reshape(raw.shape), curvatures.reshape(raw.shape)

    def metric(self, raw: Any, data: "Dataset") -> tuple[str, float, bool]:
        logits, is_present, is_evidence = self._read(raw, data)
        losses = np.log1p(np.exp(np.where(is_present, -logits, logits)))
        return "loss", float(losses.sum(where=is_evidence)) / len(losses), False

    def _read(self, raw: Any, data: "Dataset") -> tuple[Floats, Mask, Mask]:
        rows = np.asarray(data.get_label(), np.int64)
        logits = (raw.reshape(len(rows), -1) + self._base_logits).astype(np.float32)
        return logits, self._is_present[rows], self._is_evidence[rows]


def _grow(
    matrix: Floats, targets: Targets, folds: Ids, numbers: int, most_rounds: int, seed: int
) -> list[bytes]:
    import lightgbm

    parameters: dict[str, Any] = PARAMETERS | {"seed": seed % 2**31, "objective": "binary"}
    truths, label_count, metric = targets.is_present.argmax(1), len(targets.labels), None
    if targets.is_evidence is not None:
        loss = _BinaryLoss(targets)
        truths, metric = np.arange(len(matrix)), loss.metric
        parameters |= {"objective": loss.derivatives, "num_class": label_count, "metric": "none"}
    elif label_count > 2:
        parameters |= {"objective": "multiclass", "num_class": label_count}
    fewest_bins, most_bins = BINS
    parameters["max_bin"] = min(max(len(matrix) // SAMPLES_PER_BIN, fewest_bins), most_bins)
    width = matrix.shape[1]
    parameters["feature_fraction"] = min(
        parameters["feature_fraction"], MOST_COLUMNS_PER_TREE / width
    )
    data = lightgbm.Dataset(matrix, truths, categorical_feature=list(range(numbers, width)))
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(FOLDS)]
    result: Any = lightgbm.cv(
        parameters,
        data,
        most_rounds,
        splits,
        feval=metric,
        callbacks=[
            lightgbm.early_stopping(PATIENCE_ROUNDS, verbose=False, min_delta=LEAST_GAIN_NATS)
        ],
        return_cvbooster=True,
    )
    return [booster.model_to_string().encode() for booster in result["cvbooster"].boosters]


def _category_keys(cells: Floats, as_remainders: bool) -> Floats:
    keys = cells[..., CATEGORY]
    if not as_remainders:
        return keys
    return keys % CATEGORY_MODULUS + CATEGORY_MODULUS * np.arange(keys.shape[1])


def _varies(matrix: Floats) -> bool:
    filled = np.nan_to_num(matrix, nan=np.inf)
    return bool((filled != filled[0]).any())
