"""Writes the files beside it: a killed daemon's folder, its publication, exports and a pickle.

It ran once, as `python -m tests.store.version_2.make`, when format 2 was frozen. The files stand
for users' own, so they are never made again, and a change that cannot open them needs an upgrade.
"""

import contextlib
import json
import pickle
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from sedem_client import Client, Span, Text
from sedem_stream import Sedem
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.recovery import recover
from tests.store.version_1 import make_classes
from tests.store.version_1.make_classes import BACKBONE, write_backbone

HERE = Path(__file__).parent
# What each is created with.
MODELS = {
    "mixed": {"stem": "pixels"},
    "table": {"prior": "recent"},
    "images": {"stem": BACKBONE},
    "counts": {},
}
SETTINGS = make_classes.SMALL | {"text_stem": "ngrams", "ngram_features": 32, "memory_size": 32}
# The network for columns takes a megabyte, so only one file has it.
SMALLER = SETTINGS | {"network": "mlp", "resolution": 4}
OPTIONS = ["--device=cpu", f"--allow-stem={BACKBONE}"]
LABELS, QUERY_LABELS = [0, 1] * 20, [0, 1] * 3
RELABELLED, DELETED, WAITING = "<late 0>", "<late 1>", ["<waiting 0>", "<waiting 1>"]


def samples(model, labels, seed):
    if model == "counts":
        words = ((seed + row, label) for row, label in enumerate(labels))
        return [{f"kind {k}": 1, f"{k} {n % 3}": 1, f"word {n % 11}": 1} for n, k in words]
    if model != "mixed":
        return make_classes.samples({"images": "colour"}.get(model, model), labels, seed)
    parts = (make_classes.samples(kind, labels, seed) for kind in ("table", "photos", "narrow"))
    return [
        row | {"photo": photo, "vector": vector, "note": Text(f"of kind {'abcd'[label] * 4}")}
        for row, photo, vector, label in zip(*parts, labels, strict=True)
    ]


def batch(model, name, labels=LABELS):
    ids = [f"<{name} {row}>" for row in range(len(labels))]
    return samples(model, labels, len(name)), labels, ids


def answers(predictor, model):
    prediction = predictor.predict(samples(model, QUERY_LABELS, 9), similar=1)
    return {
        "labels": prediction.labels,
        "confidences": prediction.confidences.tolist(),
        "novelty": prediction.novelty.tolist(),
        "similar": [nearest.id for (nearest,) in prediction.similar],
    }


@contextlib.contextmanager
def recovered(data, model):
    """Its snapshot and its history's state, as a daemon finds them before it has rebuilt it."""
    with tempfile.TemporaryDirectory() as copy:
        folder = ModelFolder(shutil.copytree(data / "models" / model, Path(copy, model)))
        folder.add_missing_folders()
        with contextlib.closing(folder.database):
            yield recover(folder, torch.device("cpu")).learner.snapshot(), folder.history.state


def _teach(client):
    model = client.model
    client.create_model(**MODELS[model])
    client.learn_stream([batch(model, "early"), batch(model, "gone", [2, 2])])
    client.forget(2, erase=True)
    if model == "table":
        client.set_history(0)
        client.set_history("8MiB")
    client.learn_stream([(*batch(model, "late"), [Span("topic", 0, 40)])])
    client.create_checkpoint("named")
    client.predict(samples(model, [0, 1], 5), ids=WAITING)
    return answers(client, model)


def _edit(client):
    client.learn_stream([batch(client.model, "latest", [0, 1])], producer="resumed")
    client.relabel([RELABELLED], [1])
    client.delete([DELETED], wait=False)


def _write_folder():
    from sedem_stream.service.process import DaemonProcess  # As at its own commit.

    options = [*OPTIONS, "--data-dir", HERE / "data", "--history=8MiB"]
    options += [f"--set={key}={value}" for key, value in SMALLER.items()]
    with contextlib.ExitStack() as stack:
        daemon = stack.enter_context(DaemonProcess(*options, "--publish", HERE / "published"))
        clients = [stack.enter_context(Client(daemon.address, model)) for model in MODELS]
        expected = {client.model: _teach(client) for client in clients}
        clients[0].export_checkpoint("named", HERE / "export.safetensors")
        # Naming no sample, it only has the latest snapshots published and all others deleted.
        clients[0].delete(["none"])
        daemon.stop()
        daemon.options = [*map(str, options)]
        daemon.start()
        for client in clients:
            client.status()
        # All at once, so that the kill comes before any rebuild.
        with ThreadPoolExecutor(len(clients)) as pool:
            list(pool.map(_edit, clients))
        daemon.kill()
    (HERE / "data/lock").unlink()
    return expected


def _in_process(settings):
    model, (x, labels, ids) = Sedem(device="cpu", **settings), batch("table", "late")
    model.learn(x, labels, ids=ids)
    model.predict(samples("table", [0, 1], 5), ids=WAITING)
    model.relabel([RELABELLED], [1])
    return model


def _write_saved():
    saved, pickled = _in_process(SETTINGS), _in_process(SMALLER)
    saved.save(HERE / "saved.safetensors")
    (HERE / "saved.pickle").write_bytes(pickle.dumps(pickled))
    return [answers(saved, "table"), answers(pickled, "table")]


if __name__ == "__main__":
    assert not (HERE / "data").exists(), "the files are never made again"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_backbone()
        expected = {"published": _write_folder(), "saved": _write_saved(), "edited": {}}
        for name in MODELS:
            with recovered(HERE / "data", name) as (snapshot, state):
                assert state.is_erasing, "a rebuild came before the kill"
                expected["edited"][name] = answers(snapshot, name)
    (HERE / "expected.json").write_text(json.dumps(expected) + "\n")
