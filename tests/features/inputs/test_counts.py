"""River's sparse word counts."""

import numpy as np
import pandas as pd
import pytest
from river import feature_extraction

from sedem_stream import SedemClassifier
from tests.learner.teaching import SMALL, small_learner, teach

SETTINGS = SMALL | {"ngram_features": 256, "max_vector_width": 100}


def documents(count, vocabulary, seed):
    """Two of a label's own five words, and three from the vocabulary."""
    rng, labels = np.random.default_rng(seed), [n % 3 for n in range(count)]
    own = [[f"own{label}x{n}" for n in rng.choice(5, 2, replace=False)] for label in labels]
    return [
        " ".join([*w, *(f"any{n}" for n in rng.integers(vocabulary, size=3))]) for w in own
    ], labels


@pytest.mark.parametrize("counter", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
@pytest.mark.parametrize("vocabulary", [5, 10**6])
def test_word_counts_are_learned_at_any_vocabulary(counter, vocabulary):
    model = counter() | SedemClassifier(**SETTINGS)
    for text, label in zip(*documents(120, vocabulary, 0), strict=True):
        model.learn_one(text, label)
    texts, labels = documents(40, vocabulary, 1)
    assert np.mean(np.equal(list(map(model.predict_one, texts)), labels)) > 0.9


def test_a_sparse_frame_is_learned_without_spelling_out_its_zeros():
    model = feature_extraction.BagOfWords() | SedemClassifier(**SETTINGS, max_batch_values=500_000)
    model.learn_many(*map(pd.Series, documents(600, 10**6, 0)))
    texts, labels = map(pd.Series, documents(300, 10**6, 1))
    assert (model.predict_many(texts) == labels).mean() > 0.9


def test_measurements_with_many_gaps_stay_a_table():
    rng = np.random.default_rng(0)
    rows = [{f"sensor {n}": 20 + rng.normal() for n in rng.choice(40, 4)} for _ in range(64)]
    teach(learner := small_learner(), rows, [0, 1] * 32, batch=8)
    assert set(learner.snapshot().schema.kinds().values()) == {"number"}
