"""What the first release wrote must open in every later one."""

import json
import shutil

import pytest
import torch

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.store.checkpoint import Checkpoint
from tests.store import test_version_1_classes
from tests.store.accuracy import assert_about_as_accurate
from tests.store.version_1.make import HERE, MODELS, QUERY_LABELS, photos, samples


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    data = shutil.copytree(HERE / "data", tmp_path_factory.mktemp("version_1") / "data")
    # The other fixture's one model shares this daemon, which saves a start.
    shutil.copytree(HERE / "classes/data/models/default", data / "models/default")
    with DaemonProcess("--data-dir", data, "--device", "cpu") as daemon:
        yield daemon


def assert_answers_as_well(client, model):
    expected = json.loads((HERE / "expected.json").read_text())[model]
    assert client.status().labels == dict(expected["counts"])
    prediction = client.predict(samples(model, QUERY_LABELS, 4))
    assert_about_as_accurate(prediction.labels, expected["labels"], QUERY_LABELS)


@pytest.mark.parametrize("model", MODELS)
def test_a_model_answers_as_well_and_goes_on_learning(upgraded, model):
    with Client(upgraded.address, model) as client:
        assert_answers_as_well(client, model)

        batch = samples(model, ["sixsix"] * 70, 5), ["sixsix"] * 70
        assert client.learn_stream([batch], producer="p").duplicate
        assert client.feedback(range(12), QUERY_LABELS).expired_ids == ()
        assert client.learn(*batch).samples_seen == 249 + 12 + 70
        assert client.status().history is None
        client.set_history("64MiB")
        client.learn(*batch, ids=range(70))
        assert client.delete(range(10)).samples_seen == 249 + 12 + 70 + 60
        if model == "vectors":
            client.rollback("named")
            assert list(client.status().labels) == [1, "bb", "ccc", "dddd"]


def test_a_log_of_photos_after_a_rollback_is_replayed_and_added_to(upgraded):
    expected = test_version_1_classes.EXPECTED["logged"]
    with Client(upgraded.address) as client:
        test_version_1_classes.assert_answers_as_well(client, "colour", expected)
        assert client.feedback(["first", "second"], [0, 1]).expired_ids == ()
        before = client.status()
        upgraded.kill()
        upgraded.start()
        assert client.status() == before


def test_the_image_stem_gives_the_features_that_it_did():
    stored = Checkpoint.read(HERE / "image_stem.safetensors")
    encoder, features = stored.state.unpack()
    pixels = {"input": torch.from_numpy(photos()[:1]).permute(0, 3, 1, 2)}
    assert torch.cosine_similarity(encoder(pixels), features) > 0.99
