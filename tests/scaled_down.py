"""Runs an example's `sedem serve` or `sedem bench` for real, but small and on loopback."""

import json
import signal
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import timm
from click.testing import CliRunner
from safetensors.torch import save_file

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli import main
from tests.reliability.fleet import eventually
from tests.streams import SMALL_OPTIONS, blobs

DOWNLOADS = {"mnist": "grey.npz", "cifar10": "colour.npz", "cifar100": "colour.npz"}


def write_data(rows, test_rows):
    """In place of the data sets that the examples download."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 4
    for name, shape in (("grey", (8, 8)), ("colour", (8, 8, 3))):
        images = rng.integers(200, size=(4, *shape))[y] + rng.integers(50, size=(len(y), *shape))
        x = images.astype(np.uint8)
        np.savez(name, x_train=x, y_train=y, x_test=x[:test_rows], y_test=y[:test_rows])
    x, letters = blobs("ABCD", rows)
    pd.DataFrame(x).add_prefix("x").assign(label=letters).to_csv("letter.csv", index=False)


def write_backbone():
    """In place of pretrained weights: a tiny network with random ones."""
    network = timm.create_model("test_resnet")
    config = {"architecture": "test_resnet", "pretrained_cfg": network.pretrained_cfg}
    Path("backbone").mkdir(exist_ok=True)
    Path("backbone/config.json").write_text(json.dumps(config))
    save_file(network.state_dict(), "backbone/model.safetensors")


def bench(scenario, *options):
    options = [DOWNLOADS.get(word, word) for word in options]
    if scenario == "speed":
        # The fraction is for its generated streams, and leaves 500 of these rows.
        write_data(rows=50_000, test_rows=50)
        options += ["--fraction", "0.01"]
    else:
        write_data(rows=80, test_rows=20)
        # Of a repeated option the last counts, so the example's own settings hold.
        options = [*SMALL_OPTIONS, *options, "--seeds", "0"]
    handler = signal.getsignal(signal.SIGTERM)
    try:
        result = CliRunner().invoke(main, ["bench", scenario, *options], catch_exceptions=False)
    finally:
        signal.signal(signal.SIGTERM, handler)
    assert result.exit_code == 0, result.output
    (report,) = Path("bench-results").glob("*.json")
    assert json.loads(report.read_text())["ratios" if scenario == "speed" else "runs"]
    report.unlink()


def serve(commands, bucket):
    """One block's daemons, side by side. Each must answer with what its writer was taught."""
    x, labels = blobs(["cat", "dog"], 20)
    with ExitStack() as stack:
        for options in commands:
            options = [_local(word, bucket) for word in options]
            daemon = stack.enter_context(DaemonProcess(*options))
            client = stack.enter_context(Client(daemon.address))
            if "--follow" not in options:
                client.learn(x, labels)
            assert eventually(lambda client=client: client.predict(x)).labels == labels
            stack.callback(_stop_cleanly, daemon)


def _local(word, bucket):
    if word.startswith("s3://"):
        return f"{bucket()}/docs"
    if word.startswith("127.0.0.1:"):
        return "127.0.0.1:0"
    if word in ("resnet18", "facebook/dinov2-small"):
        write_backbone()
        return "./backbone"
    if word.startswith("sentence-transformers/"):
        return "ngrams"
    return word


def _stop_cleanly(daemon):
    assert daemon.stop() == 0, daemon.output()
