"""Labels that come after the prediction."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.streams import blobs, refused


def test_feedback_teaches_what_learn_would_have(taught, connect):
    x, labels = blobs(["bird", "cat"], 40, seed=1)
    direct = connect()
    direct.learn(*blobs(["cat", "dog"], 100))
    direct.learn(x[::-1], labels[::-1])

    taught.predict(x[:20], ids=range(20))
    taught.predict(x[20:].astype(float), ids=range(20, 40))
    assert taught.status().samples_seen == 100
    receipt = taught.feedback(range(39, -1, -1), labels[::-1])

    assert (receipt.samples_seen, receipt.expired_ids) == (140, ())
    assert np.array_equal(taught.predict(x).confidences, direct.predict(x).confidences)


def test_ids_with_no_input_are_named_and_the_rest_learned(taught):
    taught.predict(blobs(["cat"], 2)[0], ids=["a", "b"])
    taught.feedback(["a"], ["cat"])
    receipt = taught.feedback(["never", "a", "b"], ["cat"] * 3)
    assert (receipt.samples_seen, receipt.expired_ids) == (102, ("never",))


def test_an_input_is_learned_once_however_many_callers_label_it(taught):
    taught.predict(blobs(["cat"], 1)[0], ids=["a"])
    with ThreadPoolExecutor(16) as pool:
        receipts = list(pool.map(lambda _: taught.feedback(["a"], ["cat"]), range(16)))
    assert sum(not receipt.repeated for receipt in receipts) == 1
    assert taught.status().samples_seen == 101


def test_refused_feedback_spends_no_id(taught):
    taught.predict(blobs(["cat"], 2)[0], ids=["a", "b"])
    with refused("INVALID_ARGUMENT", "row 1 is empty"):
        taught.feedback(["a", "b"], ["cat", ""])
    with refused("INVALID_ARGUMENT", "'a' is given 2 times"):
        taught.feedback(["a", "a"], ["cat", "dog"])
    assert taught.feedback(["a", "b"], ["cat", "cat"]).samples_seen == 102


def test_a_reused_id_replaces_its_input(taught):
    bird = blobs(["bird"], 1)[0]
    taught.predict(blobs(["fish"], 1)[0], ids=["a"])
    taught.predict(bird, ids=["a"])
    taught.feedback(["a"], ["bird"])
    assert taught.predict(bird).labels == ["bird"]
