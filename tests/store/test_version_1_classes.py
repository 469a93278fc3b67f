"""Every class that the first release stored opens from every kind of file, and goes on learning."""

import contextlib
import json
import pickle

import pytest

from sedem_stream import Sedem
from tests.store.accuracy import assert_about_as_accurate
from tests.store.version_1.make_classes import HERE, MODELS, QUERY_LABELS, samples, write_backbone

EXPECTED = json.loads((HERE / "expected.json").read_text())


@pytest.fixture(scope="module", autouse=True)
def beside_the_backbone(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("version_1")):
        write_backbone()
        yield


def assert_answers_as_well(model, kind, expected):
    prediction = model.predict(samples(kind, QUERY_LABELS, 9))
    status = model.status()
    assert status.labels == dict(expected["counts"])
    assert status.prior == "equal"
    assert_about_as_accurate(prediction.labels, expected["labels"], QUERY_LABELS)


def assert_learns_a_new_label(model, kind):
    model.learn(samples(kind, [3] * 100, 5), ["new"] * 100)
    status = model.status()
    assert (status.labels["new"], status.prior) == (100, "equal")
    assert model.predict(samples(kind, [3] * 20, 6)).labels.count("new") > 15


@pytest.mark.parametrize("name", MODELS)
def test_an_export_answers_as_well_and_goes_on_learning(name, tmp_path):
    model, kind = Sedem.load(HERE / f"{name}.safetensors", device="cpu"), MODELS[name][0]
    model.save(tmp_path / "upgraded")
    for each in (model, Sedem.load(tmp_path / "upgraded", device="cpu")):
        assert_answers_as_well(each, kind, EXPECTED[name])
    assert_learns_a_new_label(model, kind)


def test_a_pickled_classifier_answers_as_well_and_goes_on_learning():
    model = pickle.loads((HERE / "classifier.pickle").read_bytes())
    rows = samples("table", QUERY_LABELS, 9)
    answers = [model.predict_one(row)[1] for row in rows]
    # What was recorded is the probability of the first of two labels.
    old_answers = [int(probability < 0.5) for probability in EXPECTED["pickled"]]
    assert_about_as_accurate(answers, old_answers, QUERY_LABELS)
    for row in samples("table", [3] * 40, 5):
        model.learn_one(row, "new")
    assert model.predict_one(samples("table", [3], 6)[0]) == "new"
