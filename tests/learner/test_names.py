"""Labels' names as a source. The stem is n-grams, so a name helps where a text has its word."""

import numpy as np
import pytest

from sedem_client.descriptions import description_id
from sedem_stream.learner import Snapshot
from sedem_stream.store.format.codec import Packed
from tests.learner.teaching import CPU, accuracy, answers, reloaded, small_learner, teach
from tests.texts import SUBJECTS, tickets

NAMES = list(SUBJECTS)
QUERIES_WITH_NAMES = [f"a question about {name}" for name in NAMES]


def taught(count, labels=NAMES):
    """Teach tickets, none of which has a label's name, under `labels` in the order of `NAMES`."""
    learner = small_learner(text_stem="ngrams", ngram_features=1024)
    frame = tickets(count)
    teach(learner, list(frame.text), [labels[NAMES.index(name)] for name in frame.label], batch=240)
    return learner


def lift(learner, twin, labels=NAMES):
    """Measure how much likelier than for `twin` the named labels are, in log odds."""

    def log_odds(model, labels):
        prediction = model.snapshot().predict(QUERIES_WITH_NAMES, top_k=3)
        is_own = np.array(prediction.top_labels) == np.array(labels)[:, None]
        probabilities = prediction.top_probabilities[is_own]
        return np.log(probabilities / (1 - probabilities)).mean()

    return log_odds(learner, labels) - log_odds(twin, ["c1", "c2", "c3"])


def test_a_name_helps_a_few_samples_and_fades_without_counting_as_one():
    few = taught(3)
    many = taught(240)
    early = lift(few, taught(3, ["c1", "c2", "c3"]))

    assert accuracy(few, QUERIES_WITH_NAMES, NAMES) == 1
    assert early > 1 and lift(many, taught(240, ["c1", "c2", "c3"])) < early / 2
    status = few.snapshot().status
    assert status.labels == dict.fromkeys(NAMES, 1) and status.prequential_accuracy is None


def test_a_name_follows_its_label_through_a_renaming_a_checkpoint_and_publishing():
    learner = taught(6)
    others = ["invoices", "accounts", "parcels"]
    learner.snapshot().prepare()
    for name, other in zip(NAMES, others, strict=True):
        learner.rename(name, other)
    with learner.snapshot().state() as state:
        published = Snapshot.from_state(Packed.of(state).unpack(), CPU)

    queries = QUERIES_WITH_NAMES + others
    expected = answers(taught(6, others).snapshot(), queries)
    for snapshot in (learner.snapshot(), reloaded(learner).snapshot(), published):
        assert answers(snapshot, queries) == expected

    learner.forget("parcels")
    assert sorted(learner.snapshot().predict(["parcels"], top_k=3).top_labels[0]) == sorted(
        others[:2]
    )


@pytest.mark.parametrize("samples", [0, 6, 17])
def test_a_description_is_never_a_test_of_the_model(samples):
    learner = taught(samples)
    learner.learn(learner.accept(NAMES, NAMES), list(map(description_id, NAMES)))
    assert sum(learner.snapshot().status.recall_counts.values()) == samples
