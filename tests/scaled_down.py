"""Runs an example's `sedem serve` or `sedem bench` for real, but small and on loopback."""

import json
import math
import re
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.rig import Rig
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from tests.bench.running import run_bench
from tests.forking import forked_daemons
from tests.reliability.fleet import eventually
from tests.streams import SMALL_OPTIONS, blobs
from tests.texts import tickets

IMAGE_SHAPES = {"mnist": (8, 8), "fashion.npz": (8, 8), "cifar10": (8, 8, 3), "cifar100": (8, 8, 3)}
# The CSV files with these words in their names hold texts, and the others hold numbers.
TEXT_SETS = ("trec", "clinc", "nlupp")
SMALL_MODELS = [*SMALL_OPTIONS, "--set", "ngram_features=64"]
SCENARIO_ROWS = 48
# `speed` and `cost` use this share of their generated streams, and of the rows of their files.
PART_FRACTION = 0.01
PART_IMAGES = 30_000
PART_TABLE_ROWS = 6000


def bench(command, *words):
    """Run `sedem bench` on stand-ins for its data, and check that it has measured something."""
    has_parts = command in ("speed", "cost")
    options = _options_for_parts(command, words) if has_parts else _options_for_scenario(words)
    with patch.object(Rig, "daemon", _small_daemon):
        result = run_bench(command, *options)
    assert result.exit_code == 0, result.output
    (path,) = Path("bench-results").glob("*.json")
    report = json.loads(path.read_text())
    path.unlink()
    if has_parts:
        assert report["measurements"]
        for each in report["measurements"]:
            assert 0 <= each["ours"] < math.inf
            assert each["what"] in result.output and each["against"] in result.output
    else:
        assert report["runs"]
        assert all(len(run["figures"]) > 1 for run in report["runs"])


def serve(commands, bucket):
    """Start one block's daemons side by side. Each must answer with what its writer was taught."""
    x, labels = blobs(["cat", "dog"], 20)
    with forked_daemons(), ExitStack() as stack:
        for options in commands:
            options = [_local(word, bucket) for word in options]
            daemon = stack.enter_context(DaemonProcess(*options))
            client = stack.enter_context(Client(daemon.address))
            if "--follow" not in options:
                client.learn(x, labels)
            assert eventually(lambda client=client: client.predict(x)).labels == labels
            stack.callback(_stop_cleanly, daemon)


def _small_daemon(rig, *options):
    return ScratchDaemon(*SMALL_MODELS, *options)


def _options_for_scenario(words):
    # Of a repeated option the last counts, so the example's own settings hold.
    options = [*SMALL_MODELS, "--set", "text_stem=ngrams"]
    options += [_stand_in(word, SCENARIO_ROWS, SCENARIO_ROWS) for word in words]
    return [*options, "--seeds", "0", "--batch-size", "16"]


def _options_for_parts(command, words):
    options = list(words)
    if command == "speed":
        options += ["--images", "cifar10", "--queries", "mnist"]
    if {"text", "texts", "models"} & set(words):
        is_encoder_timed = {"text", "texts"} & set(words)
        options += ["--text-stem", _write_text_encoder() if is_encoder_timed else "ngrams"]
    if {"stems", "ingestion"} & set(words):
        options += ["--photo-stem", _write_backbone()]
    options = [_stand_in(word, PART_IMAGES, PART_TABLE_ROWS) for word in options]
    return [*options, "--fraction", PART_FRACTION]


def _stand_in(word, image_rows, table_rows):
    """If the word names a data set, write a generated one of its kind, and return its file."""
    if word in IMAGE_SHAPES:
        return _write_images(f"{word.removesuffix('.npz')}.npz", IMAGE_SHAPES[word], image_rows)
    if not re.fullmatch(r"\w+\.(npz|csv)", word):
        return word
    x, labels = blobs("ABCD", table_rows)
    if word.endswith(".npz"):
        np.savez(word, x=x, y=labels)
    elif any(name in word for name in TEXT_SETS):
        tickets(SCENARIO_ROWS).to_csv(word, index=False)
    else:
        pd.DataFrame(x).add_prefix("x").assign(label=labels).to_csv(word, index=False)
    return word


def _write_images(file, shape, rows):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % 4
    patterns = rng.integers(200, size=(4, *shape), dtype=np.uint8)
    x = patterns[y] + rng.integers(50, size=(rows, *shape), dtype=np.uint8)
    np.savez(file, x_train=x, y_train=y, x_test=x[:20], y_test=y[:20])
    return file


def _write_backbone():
    """Write a tiny network with random weights, in place of a pretrained one."""
    import timm
    from safetensors.torch import save_file

    network = timm.create_model("test_resnet")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    Path("backbone").mkdir(exist_ok=True)
    Path("backbone/config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), "backbone/model.safetensors")
    return "./backbone"


def _write_text_encoder():
    """Write random word vectors, in place of a pretrained sentence encoder."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = dict.fromkeys(["?", *re.findall(r"\w+", " ".join(tickets(SCENARIO_ROWS).text))])
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    encoder = SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=16)])
    encoder.save("encoder", create_model_card=False)
    return "./encoder"


def _local(word, bucket):
    """Replace an option's value that would need a network or a fixed port."""
    if word.startswith("s3://"):
        return f"{bucket()}/docs"
    if word.startswith("127.0.0.1:"):
        return "127.0.0.1:0"
    if word in ("resnet18", "facebook/dinov2-small"):
        return _write_backbone()
    if word.startswith("sentence-transformers/"):
        return "ngrams"
    return word


def _stop_cleanly(daemon):
    assert daemon.stop() == 0, daemon.output()
