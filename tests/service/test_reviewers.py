"""Several people at one model: stale writes, taking back one write, and who wrote what."""

import numpy as np
import pytest

from sedem_client import Confusion
from tests.service.test_lifecycle import files_holding
from tests.streams import blobs, refused

X, LABELS = blobs(["cat", "dog"], 20)


@pytest.fixture
def as_of(client):
    """The model has `t0` to `t19`, and `w0` and `w1` wait."""
    client.learn(X, LABELS, ids=[f"t{row}" for row in range(20)], source="import")
    client.predict(X[:2] + 0.01, ids=["w0", "w1"])
    return client.status().history.latest_write


def labels_of(client, *ids):
    return {sample.id: sample.label for sample in client.samples(ids=ids)}


def test_a_stale_edit_is_refused_whole_and_explained(client, as_of):
    listed = {sample.id: sample.number for sample in client.samples()}
    client.relabel(["t0"], ["owl"], source="ann", as_of=as_of)
    client.delete(["t2"], wait=False, as_of=as_of)
    for numbers in (None, [listed["t1"], listed["t0"]]):
        with refused("ABORTED", "'t0' has been labelled 'owl' by 'ann'"):
            client.relabel(["t1", "t0"], ["fox", "fox"], numbers=numbers, as_of=as_of)
        with refused("ABORTED", "'t0' has been labelled 'owl'"):
            client.delete(["t1", "t0"], numbers=numbers, as_of=as_of)
    with refused("ABORTED", "'t2' has been deleted"):
        client.relabel(["t2"], ["fox"], numbers=[listed["t2"]], as_of=as_of)
    assert labels_of(client, "t0", "t1") == {"t0": "owl", "t1": "dog"}
    client.relabel(["t1"], ["fox"], as_of=as_of)
    client.relabel(["t0"], ["fox"], as_of=client.status().history.latest_write)
    assert labels_of(client, "t0", "t1") == {"t0": "fox", "t1": "fox"}


def test_a_waiting_input_gets_one_reviewers_label(client, as_of):
    listed = {sample.id: sample.number for sample in client.review()}
    client.feedback(["w0"], ["cat"], source="ann", numbers=[listed["w0"]], as_of=as_of)
    with refused("ABORTED", "'w0' no longer waits .* labelled 'cat' by 'ann'"):
        client.feedback(["w0"], ["dog"], as_of=as_of)
    with refused("ABORTED", "'w0' no longer waits"):
        client.delete(["w0"], waiting=True, as_of=as_of)
    client.rename("dog", "hound")
    with refused("ABORTED", "'dog' has been renamed to 'hound'"):
        client.feedback(["w1"], ["dog"], as_of=as_of)
    client.predict(X[:1], ids=["w1"])
    with refused("ABORTED", "another input has come to wait under the id 'w1'"):
        client.feedback(["w1"], ["cat"], numbers=[listed["w1"]], as_of=as_of)
    assert client.status().labels == {"cat": 11, "hound": 10}


def test_undoing_one_feedback_returns_its_input_to_the_queue(client, as_of):
    before = client.predict(X).confidences
    slip = client.feedback(["w0"], ["owl"], source="ann")
    assert client.undo(writes=[slip.write]).edited == 1
    (back,) = client.review(ids=["w0", "absent"], inputs=True)
    assert np.array_equal(back.input, X[0] + 0.01)
    assert np.array_equal(client.predict(X).confidences, before)
    with refused("NOT_FOUND", "nothing to take back"):
        client.undo(writes=[slip.write])

    client.feedback(["w0"], ["cat"], numbers=[back.number])
    assert labels_of(client, "w0") == {"w0": "cat"}
    erasure = client.delete(["w0"])
    with refused("NOT_FOUND", "nothing to take back"):
        client.undo(writes=[erasure.write])
    with refused("INVALID_ARGUMENT", "or else their numbers"):
        client.undo("ann", writes=[slip.write])


def test_discarding_an_input_that_has_come_back_leaves_nothing_of_it(client, data_dir):
    client.learn([{"town": "Leeds"}, {"town": "York"}], ["a", "b"])
    client.predict([{"town": "Xanadu"}], ids=["w"])
    slip = client.feedback(["w"], ["a"])
    assert [sample.id for sample in client.samples(contains="xanadu")] == ["w"]
    client.undo(writes=[slip.write], wait=False)
    client.delete(["w"], waiting=True)
    folder = data_dir / "models" / client.model
    assert files_holding("Leeds", folder)
    assert files_holding("Xanadu", folder) == files_holding("xanadu", folder) == []


def test_an_undo_does_not_take_a_colleagues_work_with_it(client, as_of):
    first = client.feedback(["w0"], ["cat"], source="ann")
    other = client.relabel(["t0"], ["owl"], source="ann")
    second = client.relabel(["w0"], ["dog"], source="bob")
    with refused("ABORTED", "a later write has labelled the sample 'w0'"):
        client.undo(writes=[first.write])
    client.undo(writes=[second.write], wait=False)
    client.undo(writes=[first.write], wait=False)
    assert labels_of(client, "w0", "t0") == {"t0": "owl"}
    client.undo(writes=[other.write], wait=False)
    assert labels_of(client, "t0") == {"t0": "cat"}


def test_sources_are_listed_until_they_are_taken_back(client, as_of):
    client.relabel(["t0", "t1"], ["owl", "owl"], source="ann")
    client.relabel(["t0"], ["fox"], source="ann")
    client.rename("dog", "hound", source="bob")
    client.relabel(["t3"], ["fox"])
    listed = client.sources()
    assert [(each.name, each.writes, each.samples, each.label_edits) for each in listed] == [
        ("bob", 1, 0, 1),
        ("ann", 2, 2, 0),
        ("import", 1, 20, 0),
    ]
    assert listed[2].latest_at <= listed[1].first_at <= listed[1].latest_at
    client.undo("bob", wait=False)
    assert [each.name for each in client.sources(1)] == ["ann"]


def test_the_status_names_the_labels_that_are_confused(client):
    x, labels = blobs(["cat", "dog", "owl"], 150)
    labels = ["dog" if row in (0, 3, 6) else label for row, label in enumerate(labels)]
    client.learn(x, labels)
    assert client.status().confusions == (Confusion("dog", "cat", 3),)
