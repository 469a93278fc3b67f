"""How fast `sedem learn` teaches a folder of photos, beside the stem that it must run on each."""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image

from sedem_client.values import as_batch
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.features.inputs import Schema
from sedem_stream.learner import preset

STEM = "resnet18"
PHOTOS, LABELS, BATCH = 500, 10, 32
# With this much grain, a JPEG of this size takes some 300 kB, as a real one does.
WIDTH, HEIGHT, GRAIN = 1280, 960, 24


def measure(device: torch.device, fraction: float) -> Iterator[Ratio]:
    """The command is timed from its start to its end, on a new model."""
    with TemporaryDirectory(prefix="sedem-speed-") as scratch:
        folder = Path(scratch, "photos")
        files = write_photos(folder, max(round(fraction * PHOTOS), LABELS))
        options = "--data-dir", Path(scratch, "data"), "--device", device, "--stem", STEM
        with DaemonProcess(*options) as daemon:
            threads = daemon.events("starting")[0]["threads"]
            # Half before and half after, so that a machine whose speed drifts favours neither.
            alone = _stem_seconds(files[::2], device, threads)
            taught = seconds(lambda: _learn(folder, daemon.address))
        alone += _stem_seconds(files[1::2], device, threads)
    rates = len(files) / taught, len(files) / alone
    yield Ratio("`sedem learn` on a folder", f"{STEM} alone", "photos/s", *rates, at_least=0.8)


def write_photos(folder: Path, count: int) -> list[Path]:
    """Each label has a pattern of colours, and each photo its own blotches."""
    rng = np.random.default_rng(0)
    patterns = rng.uniform(60, 190, (LABELS, 12, 16, 3))
    grain = Image.fromarray(rng.integers(0, 256, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, 2))
    files = []
    for number in range(count):
        colours = rng.normal(patterns[label := number % LABELS], 30).clip(0, 255)
        smooth = Image.fromarray(colours.astype(np.uint8)).resize(
            grain.size, Image.Resampling.BILINEAR
        )
        files.append(file := folder / f"label-{label}" / f"{number}.jpg")
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.blend(smooth, grain, GRAIN / 256).save(file, quality=85)
    return files


def _learn(folder: Path, address: str) -> None:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SEDEM_")}
    command = [sys.executable, "-m", "sedem_stream", "learn", str(folder), "--address", address]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=environment)


def _stem_seconds(files: list[Path], device: torch.device, threads: int) -> float:
    """From files to features, in batches and with the weights loaded."""
    settings, own_threads = preset(stem=STEM), torch.get_num_threads()
    schema = Schema.of(as_batch([files[0].read_bytes()]), settings, device)

    def encode(some: list[Path]) -> None:
        for at in range(0, len(some), BATCH):
            schema.read(as_batch([file.read_bytes() for file in some[at : at + BATCH]]), settings)

    # The graph keeps every core, as when it was made. Torch's threads would only spin beside it.
    torch.set_num_threads(threads)
    try:
        encode(files[:BATCH])
        return seconds(lambda: encode(files))
    finally:
        torch.set_num_threads(own_threads)
