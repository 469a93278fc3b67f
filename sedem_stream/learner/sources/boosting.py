"""Growing one LightGBM model for each fold of the samples, with early stopping."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import expit, logit

from sedem_stream.device import Floats, Ints, Mask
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
# Boosting stops once the held-out loss has not fallen by the least gain for this many rounds.
# Without a least gain, a loss that is nearly zero would go on falling in every round.
PATIENCE_ROUNDS = 6
LEAST_GAIN_NATS = 1e-4
# A tree looks at no more columns than this, so a wide table costs no more than a narrow one.
MOST_COLUMNS_PER_TREE = 64
# A small table's time goes to searching its histograms, so they get a bin for this many samples.
SAMPLES_PER_BIN = 16
FEWEST_BINS = 31
MOST_BINS = 255


def grow_by_folds(
    matrix: Floats, numeric_columns: int, targets: Targets, folds: Ints, most_rounds: int, seed: int
) -> list[bytes]:
    """Grow a model for each fold on the other folds, and return them in LightGBM's text format.

    Args:
        matrix: `[rows, columns]`.
        numeric_columns: How many of the first columns are numbers. The rest are category codes.
        targets: The rows' labels.
        folds: Each row's fold.
        most_rounds: The most rounds of boosting.
        seed: Seeds the choice of each tree's columns.
    """
    import lightgbm

    parameters = _parameters_for(matrix, seed)
    label_count = len(targets.labels)
    labels = targets.is_present.argmax(1)
    metric = None
    if targets.is_multi_label:
        loss = _MaskedBinaryLoss(targets)
        labels = np.arange(len(matrix))
        metric = loss.metric
        parameters |= {"objective": loss.derivatives, "num_class": label_count, "metric": "none"}
    elif label_count > 2:
        parameters |= {"objective": "multiclass", "num_class": label_count}
    else:
        parameters |= {"objective": "binary"}

    categorical = list(range(numeric_columns, matrix.shape[1]))
    data = lightgbm.Dataset(matrix, labels, categorical_feature=categorical)
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(FOLDS)]
    stopping = lightgbm.early_stopping(PATIENCE_ROUNDS, verbose=False, min_delta=LEAST_GAIN_NATS)
    result: Any = lightgbm.cv(
        parameters,
        data,
        most_rounds,
        splits,
        feval=metric,
        callbacks=[stopping],
        return_cvbooster=True,
    )
    return [booster.model_to_string().encode() for booster in result["cvbooster"].boosters]


def _parameters_for(matrix: Floats, seed: int) -> dict[str, Any]:
    rows, columns = matrix.shape
    parameters: dict[str, Any] = dict(PARAMETERS)
    parameters["seed"] = seed % 2**31
    parameters["max_bin"] = min(max(rows // SAMPLES_PER_BIN, FEWEST_BINS), MOST_BINS)
    most_fraction = MOST_COLUMNS_PER_TREE / columns
    parameters["feature_fraction"] = min(parameters["feature_fraction"], most_fraction)
    return parameters


class _MaskedBinaryLoss:
    """Each label's log loss, on only those samples that are evidence on it.

    LightGBM has no such mask, and takes one number as a row's label. So that number is the row's
    index among the targets, and the loss looks the labels up.
    """

    def __init__(self, targets: Targets) -> None:
        assert targets.is_evidence is not None
        self._is_present = targets.is_present
        self._is_evidence = targets.is_evidence
        self._base_logits = logit(targets.frequencies)

    def derivatives(self, raw: Any, data: "Dataset") -> tuple[Floats, Floats]:
        logits, is_present, is_evidence = self._look_up(raw, data)
        probabilities = expit(logits)
        gradients = (probabilities - is_present) * is_evidence
        curvatures = probabilities * (1 - probabilities) * is_evidence
        return gradients.reshape(raw.shape), curvatures.reshape(raw.shape)

    def metric(self, raw: Any, data: "Dataset") -> tuple[str, float, bool]:
        logits, is_present, is_evidence = self._look_up(raw, data)
        losses = np.log1p(np.exp(np.where(is_present, -logits, logits)))
        is_higher_better = False
        return "loss", float(losses.sum(where=is_evidence)) / len(losses), is_higher_better

    def _look_up(self, raw: Any, data: "Dataset") -> tuple[Floats, Mask, Mask]:
        rows = np.asarray(data.get_label(), np.int64)
        logits = (raw.reshape(len(rows), -1) + self._base_logits).astype(np.float32)
        return logits, self._is_present[rows], self._is_evidence[rows]
