"""Every kind of model that format 2 stored opens whole, from every kind of file, and learns on."""

import contextlib
import json
import pickle
import tarfile
from pathlib import Path

import pytest

from sedem_client import Client
from sedem_stream import Sedem
from sedem_stream.bench.launcher import DaemonProcess
from tests.store.accuracy import assert_about_as_accurate
from tests.store.version_1.make_classes import write_backbone
from tests.store.version_2.make_kinds import (
    ARCHIVE,
    CLASSIFIERS,
    HERE,
    IN_PROCESS,
    KINDS,
    NEW_CLUSTER,
    OPTIONS,
    QUERY_SEED,
    listed,
    queries,
    teach,
)

EXPECTED = json.loads((HERE / "kinds.json").read_text())
NEW_SAMPLES = 100


@pytest.fixture(scope="module", autouse=True)
def unpacked(tmp_path_factory):
    """The models name their pretrained stems by paths from the working folder."""
    with contextlib.chdir(tmp_path_factory.mktemp("kinds")):
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(filter="data")
        write_backbone()
        yield


@pytest.fixture(scope="module")
def reopened():
    with DaemonProcess("--data-dir", "data", *OPTIONS) as daemon:
        yield daemon
        assert not daemon.events("call failed")


def assert_is_whole(model, kind, expected):
    status = model.status()
    assert status.labels == dict(expected["counts"])
    assert status.samples_seen == expected["samples_seen"]
    assert status.inputs == expected["inputs"]
    # Format 2 gave what is not a table the prior `equal`, where `auto` now follows the stream.
    assert status.prior in {expected["prior"], expected["prior"].replace("equal", "auto")}

    # A full memory frees some room at a time, so it may hold a few fewer.
    is_full = bool(kind.settings.get("memory_size"))
    assert status.memory_samples >= expected["memory_samples"] * (0.9 if is_full else 1)

    if expected["answers"]:
        x, truths = queries(kind)
        assert truths == expected["truths"]
        assert_about_as_accurate(model.predict(x).labels, expected["answers"], truths)


def assert_learns_a_new_label(model, kind, expected):
    new_label = kind.labels[NEW_CLUSTER]
    teach(model, kind, [NEW_CLUSTER] * NEW_SAMPLES, 50)
    status = model.status()
    assert status.labels == dict(expected["counts"]) | {new_label: NEW_SAMPLES}
    assert status.samples_seen == expected["samples_seen"] + NEW_SAMPLES
    assert model.predict(kind.samples([NEW_CLUSTER] * 20, 51)).labels.count(new_label) >= 16

    # The other presets' neural selector may forget, and the prior `recent` is meant to.
    if expected["answers"] and kind.preset == "default" and expected["prior"] != "recent":
        x, truths = queries(kind)
        assert_about_as_accurate(model.predict(x).labels, expected["answers"], truths)


@pytest.mark.parametrize("name", KINDS)
def test_an_export_opens_and_is_saved_again_and_learns_on(name, tmp_path):
    kind, expected = KINDS[name], EXPECTED["served"][name]
    model = Sedem.load(f"exports/{name}.safetensors", device="cpu")
    assert_is_whole(model, kind, expected)
    model.save(tmp_path / "again")
    assert_is_whole(Sedem.load(tmp_path / "again", device="cpu"), kind, expected)
    assert_learns_a_new_label(model, kind, expected)


@pytest.mark.parametrize("name", IN_PROCESS)
@pytest.mark.parametrize("suffix", ["safetensors", "pickle"])
def test_a_model_from_a_program_keeps_its_history_and_learns_on(name, suffix):
    kind, expected = KINDS[name], EXPECTED["in-process"][name]
    path = Path(f"in-process/{name}.{suffix}")
    if suffix == "pickle":
        model = pickle.loads(path.read_bytes())
    else:
        model = Sedem.load(path, device="cpu")
    if name == "edited":
        # It has rebuilt itself for its corrections, without the label that it had forgotten.
        expected = expected | {"samples_seen": sum(dict(expected["counts"]).values())}
    assert_is_whole(model, kind, expected)
    if expected["history"]:
        assert listed(model) == expected["history"]
    assert_learns_a_new_label(model, kind, expected)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_pickled_classifier_keeps_its_labels_and_learns_on(name):
    samples, expected = CLASSIFIERS[name], EXPECTED["classifiers"][name]
    model = pickle.loads(Path(f"in-process/{name}.pickle").read_bytes())
    rows = samples(expected["truths"], QUERY_SEED)
    assert list(model.predict_proba_one(rows[0])) == [("cluster", each) for each in range(3)]
    answers = [model.predict_one(row)[1] for row in rows]
    assert_about_as_accurate(answers, expected["answers"], expected["truths"])

    for row in samples([NEW_CLUSTER] * NEW_SAMPLES, 50):
        model.learn_one(row, "new")
    assert [model.predict_one(row) for row in samples([NEW_CLUSTER] * 20, 51)].count("new") >= 16


@pytest.mark.parametrize("name", KINDS)
def test_a_folder_keeps_its_history_and_its_checkpoints_and_learns_on(reopened, name):
    kind, expected = KINDS[name], EXPECTED["served"][name]
    with Client(reopened.address, name) as client:
        assert_is_whole(client, kind, expected)
        if expected["history"]:
            assert listed(client) == expected["history"]
        checkpoints = {each.name: each.samples_seen for each in client.list_checkpoints()}
        assert checkpoints == expected["checkpoints"]

        assert_learns_a_new_label(client, kind, expected)
        client.rollback("last")
        assert_is_whole(client, kind, expected)


@pytest.mark.parametrize("name", ["edited", "patches"])
def test_an_old_model_rebuilds_itself_so_that_its_corrections_hold(reopened, name):
    with Client(reopened.address, name) as client:
        for _ in range(2):  # As it was opened, and as it is after a rollback.
            client.delete(["none"])  # Naming no sample, it only waits for a rebuild that is due.
            (sample,) = client.samples(ids=["1-1"])
            x = KINDS[name].samples([0, 1, 2, 4, 5] * 40 if name == "edited" else [0, 1, 2] * 47, 1)
            answer = client.predict(x[1:2])
            assert answer.taught[0] and answer.labels == [sample.label]
            client.rollback("last")
