"""Writes `classes/`, which holds every class that version 1 stores, in every kind of file.

It ran at commit d61498e, as `python -m tests.store.version_1.make_classes`, and must not run at a
later one: the files stand for users' own.
"""

import contextlib
import io
import json
import pickle
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from sedem_client import Client
from sedem_stream import Sedem, SedemClassifier

HERE = Path(__file__).parent / "classes"
BACKBONE = "./backbone"
SMALL = {"fourier_features": 16, "hidden_units": 4, "latents": 2, "buffer_capacity": 8, "warmup": 8}
# A linear selector would keep a covariance of tens of megabytes for an image stem's features.
LIGHT = {"selector": "neural", "step_size": 4, "longest_step": 4, "learning_rate": 0.01}
# Each model's kind of input, preset, further settings, and count of samples.
MODELS = {
    "wide": ("wide", "default", {}, 400),
    "drifting": ("narrow", "default", {}, 400),
    "warming-up": ("table", "default", {"warmup": 256}, 40),
    "mirrored": ("colour", "accurate", LIGHT, 82),
    "pretrained": ("photos", "default", {"stem": BACKBONE} | LIGHT, 82),
    "cnn": ("colour", "paper", LIGHT | {"learning_rate": 0.001}, 82),
}
QUERY_LABELS = [0, 1] * 3
LOGGED = {"stem": "pixels"} | LIGHT


def samples(kind, labels, seed):
    """From RandomState, whose streams NumPy promises to keep."""
    width = {"wide": 128, "narrow": 4, "table": 4}.get(kind, 48)
    x = np.random.RandomState(seed).uniform(0, 0.2, (len(labels), width))
    x += 0.8 * (np.arange(width) % 4 == np.array(labels)[:, None])
    if kind == "table":
        return [{"a": row[0], "b": row[1] if row[2] > 0.05 else None, "c": "xy"[int(row[3] > 0.1)]}
                for row in x]  # fmt: skip
    if width != 48:
        return x
    images = (255 * x).astype(np.uint8).reshape(-1, 4, 4, 3)
    return images if kind == "colour" else [_png(image) for image in images]


def write_backbone():
    """In the working folder. The weights are the same bit for bit on every machine."""
    network, random = timm.create_model("test_resnet"), np.random.RandomState(0)
    weights = dict(sorted(network.state_dict().items()))
    for name, weight in weights.items():
        if weight.ndim > 1:
            draws = random.uniform(-2, 2, weight.shape) / np.sqrt(weight[0].numel())
            weights[name] = torch.from_numpy(draws).float()
        else:
            weights[name] = torch.full_like(weight, name.endswith(("weight", "running_var")))
    Path(BACKBONE).mkdir()
    save_file(weights, f"{BACKBONE}/model.safetensors")
    config = network.pretrained_cfg | {"input_size": (3, 32, 32)}
    description = {"architecture": "test_resnet", "pretrained_cfg": config}
    Path(BACKBONE, "config.json").write_text(json.dumps(description))


def _png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _answers(model, kind):
    prediction = model.predict(samples(kind, QUERY_LABELS, 9))
    return {
        "counts": list(model.status().labels.items()),
        "labels": prediction.labels,
        "confidences": prediction.confidences.tolist(),
        "novelty": prediction.novelty.tolist(),
    }


def _write_export(name):
    kind, preset, settings, rows = MODELS[name]
    model, labels = Sedem(preset, device="cpu", **SMALL | settings), [0, 1] * (rows // 2)
    model.learn(samples(kind, labels, 1), labels)
    if name == "drifting":
        # A new label adds an expert, and a new look leaves an inquiry open.
        model.learn(samples(kind, [2] * 40, 2), [2] * 40)
        model.learn(samples(kind, [3] * 24, 3), [0] * 24)
    model.save(HERE / f"{name}.safetensors")
    return _answers(model, kind)


def _write_publication():
    from sedem_stream.service.process import DaemonProcess  # As at its own commit.

    with DaemonProcess("--publish", HERE / "published", "--allow-stem", BACKBONE) as daemon:
        for name in MODELS:
            with Client(daemon.address, name) as client:
                client.import_checkpoint("start", HERE / f"{name}.safetensors")
        time.sleep(2)


def _write_log():
    """A Start, photos, a Restore and more photos, with no checkpoint that covers the last."""
    from sedem_stream.service.process import DaemonProcess  # As at its own commit.

    options = [f"--set={key}={value}" for key, value in (SMALL | LOGGED).items()]
    with DaemonProcess("--data-dir", HERE / "data", "--device", "cpu", *options) as daemon:
        with Client(daemon.address) as client:
            client.learn(samples("colour", [0, 1] * 41, 1), [0, 1] * 41)
            client.create_checkpoint("early")
            client.learn(samples("photos", [3] * 4, 2), [3] * 4)
            client.rollback("early")
            client.learn(samples("photos", [0, 1, 2] * 2, 3), [0, 1, 2] * 2)
            client.predict(samples("photos", [0, 1], 4), ids=["first", "second"])
            expected = _answers(client, "colour")
        time.sleep(1)
        daemon.kill()
    (HERE / "data/lock").unlink()
    # As if the kill had come before the checkpoint that follows a rollback.
    shutil.rmtree(HERE / "data/models/default/automatic")
    return expected


def _write_pickle():
    model, labels = SedemClassifier(**SMALL), [0, 1] * 40
    for row, label in zip(samples("table", labels, 1), labels, strict=True):
        model.learn_one(row, ("kind", label))
    (HERE / "classifier.pickle").write_bytes(pickle.dumps(model))
    return [model.predict_proba_one(row)["kind", 0] for row in samples("table", QUERY_LABELS, 9)]


if __name__ == "__main__":
    HERE.mkdir()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_backbone()
        expected = {name: _write_export(name) for name in MODELS}
        _write_publication()
        expected |= {"logged": _write_log(), "pickled": _write_pickle()}
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")
