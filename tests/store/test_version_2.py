"""What was written in format 2 must open in every later release."""

import contextlib
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sedem_client import Client
from sedem_stream import Sedem
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability.ledger import found_in
from tests.store.accuracy import assert_about_as_accurate
from tests.store.version_1.make_classes import write_backbone
from tests.store.version_2.make import (
    DELETED,
    HERE,
    MODELS,
    OPTIONS,
    QUERY_LABELS,
    RELABELLED,
    WAITING,
    answers,
    batch,
    recovered,
    samples,
)

EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    with contextlib.chdir(folder := tmp_path_factory.mktemp("version_2")):
        write_backbone()
        yield folder


@pytest.fixture(scope="module")
def reopened(folder):
    data, published = (shutil.copytree(HERE / n, folder / n) for n in ("data", "published"))
    with DaemonProcess("--data-dir", data, "--publish", published, *OPTIONS) as daemon:
        yield daemon
        assert not daemon.events("publishing failed")


def labels_of(ids):
    """An id such as `<late 7>` ends in its row's number, and the rows' labels alternate."""
    return [int(each.removesuffix(">").split()[1]) % 2 for each in ids]


def assert_answers_as_well(predictor, model, expected):
    found = answers(predictor, model)
    assert_about_as_accurate(found["labels"], expected["labels"], QUERY_LABELS)
    nearest_labels = labels_of(found["similar"])
    assert_about_as_accurate(nearest_labels, labels_of(expected["similar"]), QUERY_LABELS)


@pytest.mark.parametrize("model", MODELS)
def test_a_killed_model_is_recovered_with_its_edits_pending(model):
    with recovered(HERE / "data", model) as (snapshot, history):
        assert history.is_erasing
        assert_answers_as_well(snapshot, model, EXPECTED["edited"][model])


@pytest.mark.parametrize("model", MODELS)
def test_a_model_finishes_its_edits_and_goes_on(reopened, folder, model):
    with Client(reopened.address, model) as client:
        assert client.learn_stream([batch(model, "latest", [0, 1])], producer="resumed").duplicate
        assert client.offsets() == {"topic": 40}
        receipt = client.delete(["<early 0>"])
        assert receipt.sealed_ids == ("<early 0>",) * (model == "table")
        assert client.delete([DELETED]).checkpoints == ("named",)
        client.delete_checkpoint("named")
        assert found_in(folder / "data/models" / model, [DELETED, RELABELLED]) == {RELABELLED}
        assert client.samples(ids=[RELABELLED])[0].label == 1

        x, labels, ids = batch(model, "late")
        assert client.learn(x[2:], labels[2:], ids=ids[2:]).repeated == 38
        assert sorted(each.id for each in client.review()) == WAITING
        assert client.feedback(WAITING, [0, 1]).expired_ids == ()
        client.learn(samples(model, [3] * 20, 6), [3] * 20)
        client.rebuild()
        assert client.status().labels == {0: 40 + (model == "table"), 1: 42, 3: 20}
        # A quarter of a table's rows lack the cell that tells label 1.
        queries = samples(model, truths := [0, 1, 3] * 20, 9)
        assert np.mean(np.equal(client.predict(queries, prior="equal").labels, truths)) > 0.75


def test_a_rollback_to_an_old_checkpoint_leaves_out_what_was_deleted(tmp_path):
    models = ["mixed", "counts"]
    data = shutil.copytree(HERE / "data", tmp_path / "data")
    for other in MODELS.keys() - models:
        shutil.rmtree(data / "models" / other)

    def roll_back(model):
        with Client(daemon.address, model) as client:
            x, labels, ids = batch(model, "early")
            client.learn(x[::-1], labels, ids=ids, source="bad")
            client.rollback("named")
            status = client.status()
            assert (status.labels, status.history.sealed_samples) == ({0: 40, 1: 39}, 0)
            assert [each.label for each in client.samples(ids=[RELABELLED, DELETED])] == [0]
            assert client.samples(source="bad") == []

    # Both go at once, so that neither model has time to finish its pending edits first.
    with DaemonProcess("--data-dir", data, *OPTIONS) as daemon, ThreadPoolExecutor() as pool:
        list(pool.map(roll_back, models))


def test_an_export_opens_in_process_and_as_a_new_model(reopened):
    export, expected = HERE / "export.safetensors", EXPECTED["published"]["mixed"]
    assert_answers_as_well(Sedem.load(export, device="cpu"), "mixed", expected)
    with Client(reopened.address, "imported") as client:
        client.import_checkpoint("export", export)
        assert_answers_as_well(client, "mixed", expected)
        assert client.offsets() == {"topic": 40}
        assert client.delete([DELETED]).checkpoints == ("export",)


def test_a_model_that_was_saved_in_process_has_its_history_and_its_waiting_inputs():
    loaded = Sedem.load(HERE / "saved.safetensors", device="cpu")
    unpickled = pickle.loads((HERE / "saved.pickle").read_bytes())
    for model, expected in zip((loaded, unpickled), EXPECTED["saved"], strict=True):
        assert_answers_as_well(model, "table", expected)
        assert not model.status().history.rebuilding
        model.feedback(WAITING, [0, 1])
        model.delete([DELETED])
        assert model.status().labels == {0: 20, 1: 21}
