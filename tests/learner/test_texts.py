"""What a model makes of texts' wording, on an encoder with random weights and a few words."""

import pickle

import numpy as np
import pytest

from sedem_stream import Sedem
from sedem_stream.learner import Learner, Snapshot
from sedem_stream.store.format.codec import Packed
from tests.features.conftest import save_text_model, text_model  # noqa: F401
from tests.learner.teaching import CPU, accuracy, answers, small_learner, teach
from tests.texts import GERMAN, tickets

pytestmark = pytest.mark.slow

TEXTS, LABELS = (column.tolist() for _, column in tickets(45).items())


def coded(count, seed):
    """Only a code tells the label, and the encoder takes every code for the same unknown word."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(["x7q", "k2z", "w9j"], count).tolist()
    texts = [f"{text} {code}" for text, code in zip(tickets(count, seed).text, labels, strict=True)]
    return texts, labels


@pytest.fixture(scope="module")
def learner(text_model):  # noqa: F811
    learner = small_learner(text_stem=text_model)
    teach(learner, *coded(90, seed=0))
    return learner


def test_ngrams_find_what_the_encoder_cannot(learner, text_model):  # noqa: F811
    basic = small_learner(text_stem=text_model, preprocessing="basic")
    teach(basic, *coded(90, seed=0))
    assert accuracy(learner, *coded(60, seed=1)) > 0.9
    assert accuracy(basic, *coded(60, seed=1)) < 0.6


def test_ngrams_are_kept_in_checkpoints_and_published_snapshots(learner):
    queries, _ = coded(9, seed=2)
    restored = Learner.from_state(Packed.of(learner.state).unpack(), CPU)
    with learner.snapshot().state() as state:
        published = Snapshot.from_state(Packed.of(state).unpack(), CPU)
    expected = answers(learner.snapshot(), queries)
    assert answers(restored.snapshot(), queries) == answers(published, queries) == expected


def test_each_text_of_a_row_has_its_own_ngrams(text_model):  # noqa: F811
    def rows(seed):
        subjects, labels = coded(90, seed)
        bodies, _ = coded(90, seed + 10)
        bodies[::4] = [None] * len(bodies[::4])
        return [{"body": b, "subject": s} for b, s in zip(bodies, subjects, strict=True)], labels

    learner = small_learner(text_stem=text_model)
    teach(learner, *rows(seed=0))
    assert accuracy(learner, *rows(seed=1)) > 0.85


def test_ngrams_count_towards_the_memorys_size():
    def size(words):
        texts = [" ".join(f"w{n}" for n in range(first, first + words)) for first in range(4)]
        learner = small_learner(text_stem="ngrams", ngram_features=8)
        teach(learner, texts, [0, 1] * 2)
        return learner.snapshot().status.memory_bytes / len(texts)

    assert size(words=1000) > size(words=1) + 8000


def test_texts_that_differ_only_in_what_the_encoder_lacks_are_no_copies(text_model):  # noqa: F811
    model = Sedem(text_stem=text_model)
    model.learn(["my parcel 👍", "my parcel 👎"], ["glad", "cross"])
    prediction = model.predict(["my parcel 👍", "my parcel 👎", "my parcel 📦"])
    assert prediction.labels[:2] == ["glad", "cross"]
    assert prediction.taught.tolist() == [True, True, False]


def test_an_english_model_is_never_sure_of_another_language(text_model):  # noqa: F811
    model = Sedem(text_stem=text_model)
    model.learn(TEXTS, LABELS)
    queries = ["パスワードを忘れました", GERMAN["login"][0], "Hello, my parcel is late"]
    prediction = model.predict(queries)
    assert prediction.unknown[:2].all() and (prediction.confidences[:2] < 0.34).all()
    assert prediction.confidences[2] > 0.6

    model.learn(queries[:1], ["login"])
    taught = pickle.loads(pickle.dumps(model)).predict(queries[:2])
    assert taught.labels[0] == "login" and taught.confidences[0] > 0.9 > taught.confidences[1]


def test_a_language_that_was_taught_is_answered_even_on_an_english_encoder(text_model):  # noqa: F811
    model = Sedem(text_stem=text_model)
    taught = tickets(45, subjects=GERMAN)
    model.learn(taught.text, taught.label)
    assert model.predict(tickets(9, seed=1, subjects=GERMAN).text).confidences.mean() > 0.7
