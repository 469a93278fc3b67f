"""Writes the version 1 fixture, with a real daemon: python -m tests.store.version_1.make

Once a release has written version 1, this must not be run again: the fixture stands for users'
folders, and a change that cannot open it needs a migration.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from reliability.fleet import eventually
from sedem_client import Client
from sedem_stream.learner import preset
from sedem_stream.learner.encoder import Encoder
from sedem_stream.learner.inputs import read_inputs
from sedem_stream.learner.state import pack
from sedem_stream.service.process import DaemonProcess
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.data_folder import DataFolder

HERE = Path(__file__).parent
MODELS = {"vectors": "default", "table": "default", "images": "paper"}
SETTINGS = {
    "fourier_features": 32,
    "hidden_units": 8,
    "latents": 2,
    "buffer_capacity": 32,
    "warmup": 32,
    "first_expert_samples": 100,
}


def samples(model, labels, seed):
    """From RandomState, whose streams NumPy promises to keep."""
    x = np.random.RandomState(seed).uniform(0, 0.3, (len(labels), 16))
    x[np.arange(len(labels)), [len(str(label)) for label in labels]] = 1
    if model == "table":
        return [{"peak": f"at {row.argmax()}", "mass": row @ np.arange(16)} for row in x]
    return x.reshape(-1, 4, 4).astype("f") if model == "images" else x[:, :8].astype("f")


QUERY_LABELS = [1, "bb", "ccc", "naïve"] * 3


def photos():
    return np.random.RandomState(0).randint(0, 256, (8, 32, 32, 3)).astype(np.uint8)


def _teach(client, labels, seed):
    client.learn(samples(client.model, labels, seed), labels)


def _write_folder(data):
    options = [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    with DaemonProcess("--data-dir", data, "--device", "cpu", *options) as daemon:
        clients = [Client(daemon.address, model) for model in MODELS]
        for client in clients:
            client.create_model(preset=MODELS[client.model])
            _teach(client, [1, "bb"] * 70, 1)
            _teach(client, ["ccc", "dddd"] * 50, 2)
        daemon.stop()
        daemon.start()

        # What follows is in the log alone.
        clients[0].create_checkpoint("named")
        expected = {}
        for client in clients:
            client.learn_stream(
                [(samples(client.model, ["wrong"] * 9, 3), ["wrong"] * 9)], producer="p"
            )
            client.rename("wrong", "naïve")
            client.forget("dddd")
            prediction = client.predict(samples(client.model, QUERY_LABELS, 4), ids=range(12))
            expected[client.model] = {
                "counts": list(client.status().labels.items()),
                "labels": prediction.labels,
                "confidences": prediction.confidences.round(4).tolist(),
            }
        daemon.kill()

    folder = DataFolder(data)
    for model in folder.models():
        # Opening and closing folds the write-ahead file into the database.
        model.log.head()
        model.database.close()
    folder.close()
    (data / "lock").unlink()
    return expected


def _publish(data, url):
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copytree(data, Path(folder, "data"))
        with DaemonProcess("--data-dir", copy, "--device", "cpu", "--publish", url) as daemon:
            eventually(lambda: len(daemon.events("published")) == len(MODELS))


def _write_image_stem(path):
    """A whole model with the default image stem would be tens of megabytes; this is the stem."""
    inputs = read_inputs(photos(), None, preset(), may_grow=True)
    encoder = Encoder.fit(inputs.values, inputs.layout, preset())
    Checkpoint(*pack([encoder, encoder(inputs.values[:1])]), samples_seen=0).write(path)


if __name__ == "__main__":
    for name in ("data", "published"):
        shutil.rmtree(HERE / name, ignore_errors=True)
    expected = _write_folder(HERE / "data")
    _publish(HERE / "data", HERE / "published")
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")
    _write_image_stem(HERE / "image_stem.safetensors")
