"""Writes `kinds.tar.xz`, which holds every kind of model that format 2 stores, and `kinds.json`.

It ran once, as a script, with commit 9deaf6f on the path. The files stand for users' own, so they
are never made again, and a change that cannot open them needs an upgrade.

The archive has a stopped daemon's folder (`data`), its publication (`published`), an export of
each model (`exports`), what was saved or pickled in process (`in-process`), and a text stem.
"""

import contextlib
import io
import json
import pickle
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from sedem_client import Client, Text
from sedem_stream import Sedem, SedemClassifier
from tests.store.version_1 import make as version_1
from tests.store.version_1 import make_classes
from tests.store.version_1.make_classes import BACKBONE, write_backbone

HERE = Path(__file__).parent
ARCHIVE = HERE / "kinds.tar.xz"
SENTENCES = "./sentences"
OPTIONS = ["--device=cpu", "--max-models=100"]
OPTIONS += [f"--allow-stem={BACKBONE}", f"--allow-stem={SENTENCES}"]

# Samples are drawn from six well-separated clusters. No stored model has met this one.
NEW_CLUSTER = 3
LABELS = ("cat", "naïve", 2, "new", "four", "five")
WORDS = ("invoice", "password", "parcel", "warranty", "battery", "voucher")
FILLERS = ("my", "the", "our", "this", "that", "your", "his", "her")
COLOURS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 0), (0, 1, 1), (1, 0, 1))
QUERIES_PER_CLUSTER = 24
QUERY_SEED = 99


def points(clusters, seed, width):
    """Draw from RandomState, whose streams NumPy promises to keep."""
    noise = np.random.RandomState(seed).uniform(0, 0.2, (len(clusters), width))
    peaks = np.arange(width) % 6 == np.array(clusters)[:, None]
    return (noise + 0.8 * peaks).astype(np.float32)


def narrow(clusters, seed):
    return points(clusters, seed, 6)


def wide(clusters, seed):
    """Round the values to a few levels, which take less room on disk."""
    return np.round(16 * points(clusters, seed, 128)) / 16


def table(clusters, seed):
    """Make rows with numbers, a category and a date, and with gaps in two of the columns."""
    rows = []
    for cluster, values in zip(clusters, points(clusters, seed, 6).tolist(), strict=True):
        row = dict(zip("abcdef", values, strict=True))
        chance = values[(cluster + 1) % 6] / 0.2
        row["topic"] = WORDS[cluster] if chance > 0.2 else None
        row["price"] = 100 * cluster + 10 * chance if chance < 0.8 else None
        row["day"] = date(2024, 3, 1 + int(27 * chance))
        rows.append(row)
    return rows


def grey(clusters, seed):
    return (255 * points(clusters, seed, 16)).astype(np.uint8).reshape(-1, 4, 4)


def colour(clusters, seed):
    return (255 * points(clusters, seed, 48)).astype(np.uint8).reshape(-1, 4, 4, 3)


def plain_colour(clusters, seed):
    """Make images of one colour each. Few of their features vary, so their covariance is small."""
    noise = np.random.RandomState(seed).uniform(0, 50, (len(clusters), 3))
    colours = (noise + 200 * np.array(COLOURS)[clusters]).astype(np.uint8)
    return np.tile(colours[:, None, None], (1, 16, 16, 1))


def photos(clusters, seed):
    files = []
    for pixels in plain_colour(clusters, seed):
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        files.append(file.getvalue())
    return files


def texts(clusters, seed):
    fillers = np.random.RandomState(seed).choice(FILLERS, (len(clusters), 3))
    return [
        f"{first} {WORDS[cluster]} {second} {WORDS[cluster]} {third} {WORDS[cluster]}"
        for cluster, (first, second, third) in zip(clusters, fillers, strict=True)
    ]


def counts(clusters, seed):
    rare_words = np.random.RandomState(seed).randint(0, 1000, (len(clusters), 2))
    return [
        {WORDS[cluster]: 3, f"{WORDS[cluster]} {first % 3}": 1, f"word {second}": 1}
        for cluster, (first, second) in zip(clusters, rare_words, strict=True)
    ]


def mixed(clusters, seed):
    """Add a text, a photo and an embedding to a table's rows. Some rows lack the photo."""
    rows = table(clusters, seed)
    parts = zip(texts(clusters, seed), photos(clusters, seed), narrow(clusters, seed), strict=True)
    for number, (text, photo, vector) in enumerate(parts):
        rows[number]["note"] = Text(text)
        rows[number]["photo"] = None if number % 7 == 6 else photo
        rows[number]["vector"] = vector
    return rows


VERSION_1_LABELS = (1, "bb", "ccc", "sixsix")


def version_1_table(clusters, seed):
    return version_1.samples("table", [VERSION_1_LABELS[each] for each in clusters], seed)


def version_1_wide(clusters, seed):
    return make_classes.samples("wide", clusters, seed)


def teach(model, kind, clusters, seed, labels=None):
    ids = [f"{seed}-{row}" for row in range(len(clusters))]
    labels = labels or [kind.labels[cluster] for cluster in clusters]
    model.learn(kind.samples(clusters, seed), labels, ids=ids)


def shuffled(model, kind):
    teach(model, kind, [0, 1, 2] * 47, 1)


def briefly(model, kind):
    teach(model, kind, [0, 1, 2] * 15, 1)


def not_at_all(model, kind):
    """Leave the model as it was created."""


def in_two_tasks(model, kind):
    """Teach enough for probes and for a second expert, and leave the last step unfilled."""
    teach(model, kind, [0, 1] * 208, 1)
    teach(model, kind, [0, 1, 2] * 71, 2)


def until_it_drifts(model, kind):
    """Give a label a new look, and stop before the verdict, while its rows are held back."""
    in_two_tasks(model, kind)
    teach(model, kind, [1, 2, 4] * 36, 3, [kind.labels[n] for n in (1, 2, 0)] * 36)


def through_a_drift(model, kind):
    """Go on until the label's new look has a component of its own."""
    until_it_drifts(model, kind)
    teach(model, kind, [1, 2, 4] * 64, 4, [kind.labels[n] for n in (1, 2, 0)] * 64)


def with_edits(model, kind):
    """Forget one label, rename another, merge a third, and correct and delete samples."""
    labels = ["kitten", kind.labels[1], kind.labels[2], "four", "five"] * 40
    labels[1] = labels[6] = kind.labels[2]
    teach(model, kind, [0, 1, 2, 4, 5] * 40, 1, labels)
    model.delete(["1-0"])
    model.forget("four")
    model.rename("kitten", kind.labels[0])
    model.rename("five", kind.labels[2])
    model.relabel(["1-1", "1-6"], [kind.labels[1]] * 2, wait=isinstance(model, Client))


def with_label_edits(model, kind):
    """Forget one label and rename another. No rebuild follows, so both stay in the log."""
    labels = ["kitten", kind.labels[1], kind.labels[2], "four"] * 35
    teach(model, kind, [0, 1, 2, 4] * 35, 1, labels)
    model.forget("four")
    model.rename("kitten", kind.labels[0])


def with_a_rollback(model, kind):
    shuffled(model, kind)
    model.create_checkpoint("early")
    teach(model, kind, [4] * 40, 2)
    model.rollback("early")
    teach(model, kind, [0, 1, 2] * 5, 3)


def with_sealed_samples(model, kind):
    shuffled(model, kind)
    model.set_history(0)
    model.set_history("8MiB")
    teach(model, kind, [0, 1, 2] * 15, 2)


def after_an_import(model, kind):
    model.import_checkpoint("imported", make_classes.HERE / "wide.safetensors")
    shuffled(model, kind)


@dataclass(frozen=True)
class Kind:
    samples: Callable
    lesson: Callable = shuffled
    settings: dict = field(default_factory=dict)
    preset: str = "default"
    labels: tuple = LABELS
    """Each cluster's label."""


SMALL = {
    "fourier_features": 32,
    "hidden_units": 16,
    "latents": 4,
    "buffer_capacity": 32,
    "warmup": 32,
    "text_stem": "ngrams",
    "ngram_features": 64,
}
PAPER = {"first_expert_samples": 400, "learning_rate": 0.01, "hidden_units": 32}
PAPER |= {"updates_per_step": 8}
# A linear selector would keep a covariance of 43 MB for the mirrored stem's features.
NEURAL = {"selector": "neural", "hidden_units": 4, "latents": 2, "buffer_capacity": 8}
KINDS = {
    "narrow": Kind(narrow, in_two_tasks),
    "wide": Kind(wide, in_two_tasks),
    "evicted-table": Kind(table, in_two_tasks, {"memory_size": 256}),
    "recent-table": Kind(table, shuffled, {"prior": "recent"}),
    "mlp-table": Kind(table, in_two_tasks, {"network": "mlp"}),
    "memoryless-table": Kind(table, shuffled, {"memory_size": 0}),
    "memoryless-wide": Kind(wide, shuffled, {"memory_size": 0}),
    "patches": Kind(plain_colour),
    "pixels": Kind(colour, shuffled, {"stem": "pixels"}),
    "mirrored": Kind(colour, shuffled, NEURAL | make_classes.LIGHT, "accurate"),
    "paper-mlp": Kind(grey, in_two_tasks, PAPER, "paper"),
    "paper-cnn": Kind(colour, shuffled, {"learning_rate": 0.001}, "paper"),
    "pretrained": Kind(photos, shuffled, {"stem": BACKBONE}),
    "ngrams": Kind(texts),
    "sentences": Kind(texts, shuffled, {"text_stem": SENTENCES}),
    "mixed": Kind(mixed, shuffled, {"stem": "pixels", "resolution": 4}),
    "counts": Kind(counts),
    "warming-table": Kind(table, briefly, {"warmup": 256}),
    "warming-images": Kind(colour, briefly, {"warmup": 256, "stem": "pixels"}),
    "drifting-narrow": Kind(narrow, until_it_drifts),
    "drifting-wide": Kind(wide, until_it_drifts),
    "drifted": Kind(wide, through_a_drift),
    "edited": Kind(table, with_edits),
    "renamed": Kind(texts, with_label_edits),
    "rolled-back": Kind(texts, with_a_rollback),
    "sealed": Kind(wide, with_sealed_samples),
    "empty": Kind(narrow, not_at_all),
    "imported-from-1": Kind(version_1_wide, after_an_import, labels=(0, 1, 2, "new")),
    # The daemon starts on a folder of format 1, which has this model in it.
    "table": Kind(version_1_table, shuffled, labels=VERSION_1_LABELS),
}
# In process nothing is rebuilt in the background, so the edited model's relabels stay pending.
IN_PROCESS = ("evicted-table", "drifting-wide", "edited", "empty", "imported-from-1")
CLASSIFIERS = {"classifier-table": table, "classifier-counts": counts}


def queries(kind):
    """Return unseen samples of the three clusters that every model knows, and their labels."""
    clusters = [0, 1, 2] * QUERIES_PER_CLUSTER
    return kind.samples(clusters, QUERY_SEED), [kind.labels[cluster] for cluster in clusters]


def listed(model):
    """List the id and the label of every sample in the history."""
    return [[sample.id, sample.label] for sample in model.samples(1000)]


def _described(model, kind):
    status = model.status()
    x, truths = queries(kind)
    return {
        "counts": list(status.labels.items()),
        "samples_seen": status.samples_seen,
        "memory_samples": status.memory_samples,
        "prior": status.prior,
        "inputs": status.inputs,
        "history": listed(model) if status.history else None,
        "truths": truths,
        "answers": model.predict(x).labels if status.labels else None,
    }


def _write_text_stem():
    """Save a tiny BERT, with random weights, as a sentence-transformers folder."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *FILLERS]
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 32, "max_position_embeddings": 32}
    config = BertConfig(vocab_size=len(words), **sizes)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        BertModel(config).save_pretrained(folder)
        BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(folder)
        model = SentenceTransformer(folder)
        model.max_seq_length = 32
        model.save(SENTENCES, create_model_card=False)


def _create(client, kind):
    """A caller can choose only a few settings, so other models start from an empty export."""
    if kind.settings.keys() <= {"stem", "text_stem", "prior"}:
        client.create_model(preset=kind.preset, **kind.settings)
        return
    Sedem(kind.preset, device="cpu", **SMALL | kind.settings).save("start")
    client.import_checkpoint("start", "start")


def _write_served(client, kind):
    if client.model not in ("table", "imported-from-1"):
        _create(client, kind)
    kind.lesson(client, kind)
    client.create_checkpoint("last")
    client.export_checkpoint("last", f"exports/{client.model}.safetensors")
    checkpoints = {each.name: each.samples_seen for each in client.list_checkpoints()}
    return _described(client, kind) | {"checkpoints": checkpoints}


def _write_folder():
    from sedem_stream.service.process import DaemonProcess  # As at its own commit.

    shutil.copytree(version_1.HERE / "data", "data")
    Path("exports").mkdir()
    expected = {}
    options = ["--data-dir", "data", "--publish", "published", *OPTIONS]
    options += [f"--set={key}={value}" for key, value in SMALL.items()]
    with DaemonProcess(*options) as daemon:
        for name in ("vectors", "images"):
            with Client(daemon.address, name) as client:
                client.delete_model()
        for name, kind in KINDS.items():
            with Client(daemon.address, name) as client:
                expected[name] = _write_served(client, kind)
                # Naming no sample, it only has the latest snapshot published and others deleted.
                if client.status().history:
                    client.delete(["none"])
    Path("data/lock").unlink()
    return expected


def _write_in_process(name):
    kind = KINDS[name]
    if kind.lesson is after_an_import:
        model = Sedem.load(make_classes.HERE / "wide.safetensors", device="cpu")
        shuffled(model, kind)
    else:
        model = Sedem(kind.preset, device="cpu", **SMALL | kind.settings)
        kind.lesson(model, kind)
    Path(f"in-process/{name}.pickle").write_bytes(pickle.dumps(model))
    model.save(f"in-process/{name}.safetensors")
    return _described(Sedem.load(f"in-process/{name}.safetensors", device="cpu"), kind)


def _write_classifier(name):
    """Teach labels that only river allows, with unequal weights."""
    model = SedemClassifier(**SMALL)
    clusters = [0, 1, 2] * 47
    for row, cluster in zip(CLASSIFIERS[name](clusters, 1), clusters, strict=True):
        model.learn_one(row, ("cluster", cluster), w=1 + cluster / 2)
    Path(f"in-process/{name}.pickle").write_bytes(pickle.dumps(model))
    truths = [0, 1, 2] * QUERIES_PER_CLUSTER
    answers = [model.predict_one(row)[1] for row in CLASSIFIERS[name](truths, QUERY_SEED)]
    return {"truths": truths, "answers": answers}


def _without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def _write_archive():
    """Order the files by size, so that a model's copies are neighbours and compress as one."""
    folders = ("data", "published", "exports", "in-process", "sentences")
    paths = [path for folder in folders for path in Path(folder).rglob("*")]
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        for path in sorted(paths, key=lambda each: each.stat().st_size):
            archive.add(path, recursive=False, filter=_without_owner)


def main():
    assert not ARCHIVE.exists(), "the files are never made again"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_backbone()
        _write_text_stem()
        Path("in-process").mkdir()
        expected = {
            "in-process": {name: _write_in_process(name) for name in IN_PROCESS},
            "classifiers": {name: _write_classifier(name) for name in CLASSIFIERS},
            "served": _write_folder(),
        }
        (HERE / "kinds.json").write_text(json.dumps(expected) + "\n")
        _write_archive()


if __name__ == "__main__":
    main()
