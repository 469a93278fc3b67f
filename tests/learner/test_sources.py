"""The fitted sources and the combiner, against what they are shortcuts for."""

import numpy as np
import pytest
import torch

from sedem_stream.features.stems.sparse_ngrams import packed_ngrams, unpacked
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.inference.combiner import Combiner, Examples, probabilities_of
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import Weight, kernel
from sedem_stream.learner.sources.kernel import KernelRidge
from sedem_stream.learner.sources.points import FeaturePoints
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
    monkeypatch.setattr(kernel, "PANEL", 50)
    queries, labels = vectors()
    if is_text:
        queries.wording.ngrams[:] = list(map(packed_ngrams, tickets(120).text))
    fitted = KernelRidge.fit(SPACE, queries, Targets.of_labels(labels), ROWS, block=120)
    points, others = SPACE(queries).numpy().astype(float), np.delete(ROWS, row)
    gram = np.exp(-kernel.FEATURE_SHARPNESS * (2 - 2 * points @ points.T))
    if is_text:
        ngrams = unpacked(queries.wording.ngrams)
        gram = (gram + (ngrams @ ngrams.T).toarray()) / 2
    ridged = gram[np.ix_(others, others)] + kernel.FEATURE_RIDGE * np.eye(119)
    targets = np.eye(2)[labels[others]] - fitted.frequencies
    expected = gram[row, others] @ np.linalg.solve(ridged, targets)
    assert fitted.scores(queries, ROWS)[row, :, 0] == pytest.approx(expected, abs=1e-3)


def test_a_kernel_in_blocks_answers_nearly_as_the_whole_one_does():
    (queries, labels), (unseen, _) = vectors(), vectors(seed=1)
    whole, in_blocks = (
        KernelRidge.fit(SPACE, queries, Targets.of_labels(labels), ROWS, block)
        .scores(unseen, None)[..., 0]
        .argmax(1)
        for block in (120, 50)
    )
    assert np.mean(whole == in_blocks) > 0.85


def test_trees_that_left_a_sample_out_know_nothing_of_its_random_label():
    rng = np.random.default_rng(0)
    cells = np.stack([rng.normal(size=(800, 6)), np.full((800, 6), np.nan)], 2)
    labels, rows = rng.integers(2, size=800), np.arange(800)
    trees = BoostedTrees.fit(cells, Targets.of_labels(labels), most_rounds=50, seed=0)
    queries = Queries(torch.zeros(800, 0), cells, rows, Wording.blank(800))
    served, left_out = (trees.scores(queries, each)[..., 0].argmax(1) for each in (None, rows))
    assert np.mean(served == labels) > 0.6 > np.mean(left_out == labels)


def test_the_combiner_finds_the_true_weights_and_keeps_to_its_bounds():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4000, 3, 3)).astype(np.float32)
    chances = probabilities_of(scores @ np.array([2.0, 0.5, -1.0]))
    truths = (chances.cumsum(1) < rng.random((4000, 1))).sum(1)
    examples = Examples(scores, truths, np.ones(4000), np.zeros(3))
    free = Combiner.prior([Weight(0, 5, -9)] * 3).fitted(examples)
    assert free.weights == pytest.approx([2, 0.5, -1], abs=0.2)
    bounded = Combiner.prior([Weight(0, 5)] * 3).fitted(examples)
    assert bounded.weights[2] == pytest.approx(0, abs=1e-6)
