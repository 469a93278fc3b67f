"""How fast `sedem learn` teaches a folder of photos, beside the stem that it must run on each."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from sedem_client.values import as_batch
from sedem_stream.bench import generated
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import Rig
from sedem_stream.features.inputs import Schema
from sedem_stream.learner import preset

PHOTOS = 500
PHOTOS_PER_BATCH = 32


def measure(rig: Rig, stem: str) -> Iterator[Measurement]:
    """Time the command from its start to its end, on a new model."""
    with TemporaryDirectory(prefix="sedem-photos-") as folder:
        files = generated.write_photos(Path(folder), rig.scaled(PHOTOS, generated.PHOTO_LABELS))
        with rig.daemon("--stem", stem) as daemon:
            threads = daemon.events("starting")[0]["threads"]
            # The stem alone reads half of the photos before the command, and half after it.
            stem_seconds = _time_stem(stem, files[::2], rig.device, threads)
            command_seconds = wall_seconds(lambda: daemon.run_command("learn", folder))
        stem_seconds += _time_stem(stem, files[1::2], rig.device, threads)
    yield Measurement(
        "`sedem learn` on a folder",
        "photos/s",
        len(files) / command_seconds,
        f"{stem} alone",
        len(files) / stem_seconds,
        at_least=0.8,
    )


def _time_stem(stem: str, files: list[Path], device: torch.device, threads: int) -> float:
    """Return the seconds from files to features, in batches and with the weights loaded."""
    settings = preset(stem=stem)
    schema = Schema.of(as_batch([files[0].read_bytes()]), settings, device)

    def encode(files: list[Path]) -> None:
        for start in range(0, len(files), PHOTOS_PER_BATCH):
            photos = [file.read_bytes() for file in files[start : start + PHOTOS_PER_BATCH]]
            schema.read(as_batch(photos), settings)

    # The ONNX graph uses every core. Torch gets the daemon's threads, since more would only spin.
    usual_threads = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        encode(files[:PHOTOS_PER_BATCH])
        return wall_seconds(lambda: encode(files))
    finally:
        torch.set_num_threads(usual_threads)
