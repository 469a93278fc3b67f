"""Edits, rebuilds and lists of samples, on a real daemon."""

import asyncio
import threading

import numpy as np
import pytest

from sedem_client import AsyncClient, Span
from sedem_stream import Sedem
from tests.reliability.fleet import eventually
from tests.reliability.workload import metric
from tests.streams import SMALL, answers, blobs, refused

X, LABELS = blobs(["cat", "dog", "fox"], 120)
IDS = [f"t{row}" for row in range(120)]


@pytest.fixture
def named(client):
    client.learn(X, LABELS, ids=IDS)
    return client


def test_a_daemon_and_a_model_in_process_rebuild_alike(named, daemon):
    local = Sedem(history="2GiB", **SMALL)
    local.learn(X, LABELS, ids=IDS)
    for model in (named, local):
        model.relabel(["t0"], [7])
        assert model.predict(X[:1]).labels == [7]
        receipt = model.delete(["t1", "t2", "nobody"])
        assert (receipt.edited, receipt.unknown_ids) == (2, ("nobody",))
    assert answers(named, X) == answers(local, X)
    assert named.status() == local.status()
    assert named.status().history == local.status().history
    assert not named.status().history.rebuilding
    assert metric(daemon.metrics_url, "sedem_samples_learned_total", model=named.model) == 120
    assert metric(daemon.metrics_url, "sedem_history_samples", model=named.model) == 118


def test_an_edit_becomes_exact_with_nobody_waiting(named):
    named.delete(IDS[:3], wait=False)
    assert named.status().samples_seen == 117
    eventually(lambda: not named.status().history.rebuilding)
    assert named.status().samples_seen == 117


def test_the_words_of_a_deleted_row_of_counts_leave_the_waiting_inputs(client):
    client.learn([{f"word {row}": 1, f"word {row + 1}": 1} for row in range(40)], [0, 1] * 20)
    rows = [{"word 1": 1}, {"Quibblesworth": 1}, {"word 2": 2}]
    client.predict(rows, ids=["kept", "mrs.q", "labelled"])
    client.feedback(["labelled"], [0])
    assert client.samples(1, inputs=True)[0].input == rows[2]
    client.delete(["mrs.q"])
    assert [each.input for each in client.review(inputs=True)] == rows[:1]


def test_learning_and_predicting_go_on_during_rebuilds(named):
    stop, learned = threading.Event(), []

    def stream():
        while not stop.is_set():
            named.learn(X[:30], LABELS[:30])
            learned.append(named.predict(X[:3]).labels)

    (thread := threading.Thread(target=stream)).start()
    try:
        for id_ in IDS[:3]:
            named.delete([id_])
    finally:
        stop.set()
        thread.join()
    assert learned == [LABELS[:3]] * len(learned) != []
    status = named.status()
    assert status.samples_seen == status.history.samples == 117 + 30 * len(learned)


def test_a_rollback_keeps_the_history_and_undoes_edits(named):
    named.create_checkpoint("before")
    before = answers(named, X)
    named.learn(X[:5], ["owl"] * 5, ids=list("abcde"))
    named.rename("cat", "lion")
    named.relabel(["t1"], ["fox"], wait=True)
    named.rollback("before")
    assert answers(named, X) == before
    assert [each.label for each in named.samples(ids=["t0", "t1", "a"])] == ["dog", "cat"]
    named.delete(["t2"])
    assert named.status().labels == {"cat": 40, "dog": 40, "fox": 39}


def test_a_rollback_brings_no_deleted_sample_back(named, tmp_path):
    named.create_checkpoint("holds")
    named.export_checkpoint("holds", tmp_path / "file")
    assert named.delete(["t0"]).checkpoints == ("holds",)
    named.create_checkpoint("clean")
    named.import_checkpoint("copy", tmp_path / "file")
    without = answers(named, X)
    for name in ("holds", "copy", "clean"):
        named.learn(X[:5] * 1000, ["owl"] * 5, ids=IDS[:5])
        named.rollback(name)
        assert answers(named, X) == without
        assert named.status().history.sealed_samples == 0


def test_undoing_the_middle_source_gives_the_answers_of_a_model_that_never_saw_it(connect):
    client, never = connect(), connect()
    for each in (client, never):
        each.learn(X[:60], LABELS[:60], ids=IDS[:60], source="monday")
    client.learn_stream([(X[40:80] * 1000, ["owl"] * 40, IDS[40:80])], source="tuesday")
    client.relabel(["t0"], ["owl"], source="tuesday")
    for each in (client, never):
        each.learn(X[80:], LABELS[80:], ids=IDS[80:], source="wednesday")
    (first,) = client.samples(ids=["t0"], source="tuesday")
    assert (first.source, first.earlier_labels) == ("tuesday", ("cat",))

    receipt = client.undo(source="tuesday")
    assert answers(client, X) == answers(never, X)
    assert client.status().history.exact_through == receipt.write > 0
    assert client.samples(source="tuesday") == []
    with refused("NOT_FOUND", "no write from the source 'thursday'"):
        client.undo(source="thursday")


def test_an_imported_model_says_that_its_samples_are_sealed(named, connect, tmp_path):
    named.feedback([], [], spans=[Span("log", 0, 120)])
    named.create_checkpoint("moving")
    named.export_checkpoint("moving", tmp_path / "file")
    (other := connect()).import_checkpoint("moved", tmp_path / "file")
    assert other.offsets() == {"log": 120}
    other.learn(X[:3], LABELS[:3], ids=list("abc"))
    receipt = other.delete(["t0", "a"])
    assert (receipt.sealed_ids, receipt.samples_seen) == (("t0",), 122)
    with refused("FAILED_PRECONDITION", "force the rebuild"):
        other.rebuild("accurate")


def test_a_write_must_begin_where_the_model_has_come_to(named):
    named.learn(X[:3], LABELS[:3], spans=[Span("a", 0, 3), Span("b", 0, 0)])
    for start in (0, 4):
        with refused("ABORTED", "has come to 3 in 'a'"):
            named.learn(X[:3], LABELS[:3], spans=[Span("a", start, 9)])
    named.delete(["t0"], spans=[Span("a", 3, 4)])
    assert (named.offsets(), named.status().samples_seen) == ({"a": 4, "b": 0}, 122)


def test_a_rebuild_can_change_the_stem_from_the_daemons_list(client):
    images = np.random.default_rng(0).integers(100, size=(40, 8, 8), dtype=np.uint8)
    images[::2] += 150
    client.create_model(stem="pixels")
    client.learn(images, [0, 1] * 20)
    with refused("INVALID_ARGUMENT", "--allow-stem"):
        client.rebuild(stem="resnet50")
    client.rebuild(stem="patches")
    assert [m.stem for m in client.list_models() if m.name == client.model] == ["patches"]
    assert client.predict(images).labels == [0, 1] * 20


def test_the_history_can_be_turned_off_and_on(named):
    named.set_history(0)
    assert named.status().history is None
    for call in (named.suspects, named.rebuild, lambda: named.delete(["t0"])):
        with refused("FAILED_PRECONDITION", "keeps no history"):
            call()
    named.set_history("1GB")
    named.learn(X[:3], LABELS[:3])
    newest = named.samples()
    assert [each.id for each in newest] == ["auto:122", "auto:121", "auto:120"]
    assert named.delete([newest[0].id]).samples_seen == 122
    with refused("INVALID_ARGUMENT", "is not a size"):
        named.set_history("plenty")


def test_samples_come_in_pages_with_their_inputs(named):
    first = named.samples(30, label="dog", inputs=True)
    second = named.samples(30, label="dog", before=first[-1].number)
    assert [each.id for each in first + second] == IDS[1::3][::-1]
    assert np.array_equal(first[0].input, X[118])
    assert second[0].input is None
    assert named.samples(ids=[]) == []
    with refused("RESOURCE_EXHAUSTED", "1000 at most"):
        named.samples(1001)


def test_a_replica_shows_similar_samples_and_no_inputs(pair):
    writing, reading = pair
    writing.learn(X, LABELS, ids=IDS)
    nearest = eventually(lambda: reading.predict(X[7:8], similar=2)).similar[0]
    assert (nearest[0].id, nearest[0].label) == ("t7", "dog")
    assert 1 == nearest[0].similarity > nearest[1].similarity > 0.5
    with refused("FAILED_PRECONDITION", "read-only replica"):
        reading.samples(inputs=True)


def test_the_async_client_edits_too(named, daemon):
    async def edit():
        async with AsyncClient(daemon.address, named.model) as client:
            await client.predict(X[:2], ids=["a", "b"])
            await client.learn(X[:1], ["dog"], ids=["t0"])
            await client.rebuild()
            (suspect,) = await client.suspects()
            await client.relabel([suspect.id], [suspect.suggested])
            await client.delete(["a"])
            await client.forget("cat", source="slip")
            await client.undo("slip")
            return await client.review(), await client.samples(ids=["t0"])

    (waiting,), (corrected,) = asyncio.run(edit())
    assert (waiting.id, waiting.suggested, corrected.label) == ("b", "dog", "cat")
