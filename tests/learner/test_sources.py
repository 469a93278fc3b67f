"""The fitted sources and the combiner, against what they are shortcuts for."""

import lightgbm
import numpy as np
import pytest
import torch

from sedem_stream.features.stems.scaling import ColumnScaler
from sedem_stream.features.stems.sparse_ngrams import packed_ngrams, unpacked
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.inference.combiner import Combiner, Examples, softmax
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import WeightPrior, kernel, local_kernel, ridge
from sedem_stream.learner.sources.booster import Booster
from sedem_stream.learner.sources.boosting import PARAMETERS
from sedem_stream.learner.sources.kernel import KernelRidge
from sedem_stream.learner.sources.local_kernel import LocalKernel
from sedem_stream.learner.sources.points import ColumnPoints, FeaturePoints
from sedem_stream.learner.sources.targets import Targets
from sedem_stream.learner.sources.trees import BoostedTrees
from tests.texts import tickets

ROWS = np.arange(120)
SPACE = FeaturePoints(0, torch.zeros(8))


def vectors(seed=0):
    features = torch.from_numpy(np.random.default_rng(seed).normal(size=(120, 8))).float()
    labels = (features[:, 0] > 0).long().numpy()
    return Queries(features, np.zeros((120, 0, 2)), ROWS, Wording.blank(120)), labels


@pytest.mark.parametrize(("row", "is_text"), [(0, False), (57, False), (57, True)])
def test_the_kernels_left_out_score_is_that_of_a_fit_without_the_sample(row, is_text, monkeypatch):
    monkeypatch.setattr(ridge, "PANEL_COLUMNS", 50)
    queries, labels = vectors()
    if is_text:
        queries.wording.ngrams[:] = list(map(packed_ngrams, tickets(120).text))
    fitted = KernelRidge.fit(SPACE, queries, Targets.of_labels(labels), ROWS, block=120)
    points = SPACE(queries).numpy().astype(float)
    others = np.delete(ROWS, row)
    gram = np.exp(-kernel.FEATURE_GAMMA * (2 - 2 * points @ points.T))
    if is_text:
        ngrams = unpacked(queries.wording.ngrams)
        gram = (gram + (ngrams @ ngrams.T).toarray()) / 2
    ridged = gram[np.ix_(others, others)] + kernel.FEATURE_RIDGE * np.eye(119)
    targets = np.eye(2)[labels[others]] - fitted.frequencies
    expected = gram[row, others] @ np.linalg.solve(ridged, targets)
    assert fitted.scores(queries, ROWS)[row, :, 0] == pytest.approx(expected, abs=1e-3)


def test_a_kernel_in_blocks_answers_nearly_as_the_whole_one_does():
    queries, labels = vectors()
    unseen, _ = vectors(seed=1)
    whole, in_blocks = (
        KernelRidge.fit(SPACE, queries, Targets.of_labels(labels), ROWS, block)
        .scores(unseen, None)[..., 0]
        .argmax(1)
        for block in (120, 50)
    )
    assert np.mean(whole == in_blocks) > 0.85


def table_kernel(rows, block):
    """Fit a kernel on two columns, whose labels lie in waves."""
    numbers = np.random.default_rng(0).uniform(-2, 2, size=(rows + 300, 2))
    cells = np.stack([numbers, np.full_like(numbers, np.nan)], 2)
    labels = (np.sin(3 * numbers[:, 0]) > numbers[:, 1] / 2).astype(np.int64)
    everyone = np.arange(len(cells))
    queries = Queries(torch.zeros(len(cells), 0), cells, everyone, Wording.blank(len(cells)))
    space = ColumnPoints(ColumnScaler.fit(torch.from_numpy(cells), ("a", "b")), np.ones(2), 0)
    fitted = LocalKernel.fit(space, queries, Targets.of_labels(labels), everyone[:rows], block)
    return fitted, queries, labels


@pytest.mark.parametrize(("block", "neighbourhoods", "error"), [(600, 1, 0.01), (150, 10, 0.05)])
def test_a_tables_neighbourhoods_answer_as_one_exact_kernel_does(block, neighbourhoods, error):
    fitted, queries, labels = table_kernel(600, block)
    assert len(fitted.neighbourhoods) == neighbourhoods
    points = fitted.scale * fitted.space.of_cells(queries.cells).astype(float)
    gram = np.exp(-np.linalg.norm(points[:, None] - points[:600], axis=2))
    inverse = np.linalg.inv(gram[:600] + local_kernel.RIDGE * np.eye(600))
    targets = np.eye(2)[labels[:600]] - fitted.frequencies
    left_out = targets - inverse @ targets / inverse.diagonal()[:, None]
    expected = np.concatenate([left_out, gram[600:] @ inverse @ targets])
    scores = fitted.scores(queries, np.arange(900))[..., 0]
    assert np.abs(scores - expected).max() < error


def test_a_cluster_of_equal_rows_keeps_to_the_block_and_is_answered():
    cells = np.full((200, 1, 2), np.nan)
    cells[:, 0, 0] = np.arange(200) < 20
    labels = np.arange(200) < 20
    rows = np.arange(200)
    queries = Queries(torch.zeros(200, 0), cells, rows, Wording.blank(200))
    space = ColumnPoints(ColumnScaler.fit(torch.from_numpy(cells), ("a",)), np.ones(1), 0)
    fitted = LocalKernel.fit(space, queries, Targets.of_labels(labels.astype(int)), rows, 50)
    assert {len(each.points) for each in fitted.neighbourhoods} == {50}
    assert (fitted.scores(queries, rows)[..., 0].argmax(1) == labels).all()


@pytest.mark.parametrize("labels", [2, 3])
def test_a_booster_scores_one_row_and_many_as_lightgbm_does(labels):
    rng = np.random.default_rng(0)
    matrix = np.where(rng.random((200, 3)) < 0.1, np.nan, rng.integers(6, size=(200, 3)))
    data = lightgbm.Dataset(matrix, np.nansum(matrix, 1) % labels, categorical_feature=[2])
    objective = {"objective": "multiclass", "num_class": 3} if labels > 2 else {}
    trained = lightgbm.train(PARAMETERS | {"objective": "binary"} | objective, data, 5)
    booster = Booster(trained.model_to_string().encode())
    expected = trained.predict(matrix, raw_score=True).reshape(200, -1)
    assert booster.raw_scores(matrix) == pytest.approx(expected)
    one_by_one = [booster.raw_scores(row[None])[0] for row in matrix]
    assert np.array(one_by_one) == pytest.approx(expected)
    assert booster.gains() == pytest.approx(trained.feature_importance("gain"), rel=1e-4)


def test_trees_that_left_a_sample_out_know_nothing_of_its_random_label():
    rng = np.random.default_rng(0)
    cells = np.stack([rng.normal(size=(800, 6)), np.full((800, 6), np.nan)], 2)
    labels = rng.integers(2, size=800)
    rows = np.arange(800)
    trees = BoostedTrees.fit(cells, Targets.of_labels(labels), most_rounds=50, seed=0)
    queries = Queries(torch.zeros(800, 0), cells, rows, Wording.blank(800))
    served, left_out = (trees.scores(queries, each)[..., 0].argmax(1) for each in (None, rows))
    assert np.mean(served == labels) > 0.6 > np.mean(left_out == labels)


def test_the_combiner_finds_the_true_weights_and_keeps_to_its_bounds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 3, 3)).astype(np.float32)
    probabilities = softmax(scores @ np.array([2.0, 0.5, -1.0]))
    truths = (probabilities.cumsum(1) < rng.random((4000, 1))).sum(1)
    examples = Examples(scores, truths, np.ones(4000), np.zeros(3))
    free = Combiner.prior([WeightPrior(0, 5, -9)] * 3).fitted(examples)
    assert free.weights == pytest.approx([2, 0.5, -1], abs=0.2)
    bounded = Combiner.prior([WeightPrior(0, 5)] * 3).fitted(examples)
    assert bounded.weights[2] == pytest.approx(0, abs=1e-6)
