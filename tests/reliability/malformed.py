"""Send a daemon malformed requests. It must refuse each as the caller's fault, and change nothing.

python -m tests.reliability.malformed [--requests 10000]
"""

import io
import random
import tempfile
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import click
import grpc
import numpy as np
from google.protobuf.message import Message
from numpy.typing import NDArray
from PIL import Image

from sedem_client import Client
from sedem_client.connection import channel_options
from sedem_client.encoding import encode_labels, encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.store.checkpoint import Checkpoint
from tests.reliability.ledger import Ledger
from tests.reliability.workload import MIXED_OPTIONS, WIDTH, contents, draw, draw_mixed

ROWS = 4
IDS = [f"learned {row}" for row in range(ROWS)]
# Another model gets a round of edits after each so many requests.
REQUESTS_PER_EDIT = 200
MODELS = ("vectors", "photos", "table", "mixed")
METHODS = pb.DESCRIPTOR.services_by_name["SedemService"].methods_by_name
REFUSALS = {"INVALID_ARGUMENT", "NOT_FOUND", "RESOURCE_EXHAUSTED"}
BAD_NAMES = ["../up", "a/b", ".", "..", ".hidden", "nul\0", "é", "x" * 65, "x" * 20_000, " "]
BAD_LABELS = [pb.Label(), pb.Label(text=""), pb.Label(text="x" * 999)]


def sound_samples(model: str, rng: np.random.Generator) -> list[Any] | NDArray[np.float32]:
    if model == "vectors":
        return draw([0, 1], ROWS, rng)[0]
    if model == "mixed":
        return draw_mixed([0, 1], ROWS, rng)[0]
    if model == "table":
        return [{"size": rng.normal(), "colour": "red"} for _ in range(ROWS)]
    files = [io.BytesIO() for _ in range(ROWS)]
    for file, kind in zip(files, ["PNG", "JPEG"] * ROWS, strict=False):
        Image.fromarray(rng.integers(0, 256, (16, 16, 3), np.uint8)).save(file, kind)
    return [file.getvalue() for file in files]


class Faults:
    """Makes requests that are sound but for one fault, so that each gets as deep as it can."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        rng = np.random.default_rng(seed)
        self._sound = {model: encode_samples(sound_samples(model, rng)) for model in MODELS}

    def request(self) -> tuple[str, bytes]:
        """Return a method's name, and a malformed request for it."""
        weights = {
            self._learn: 8,
            self._predict: 5,
            self._correction: 2,
            self._edit: 4,
            self._admin: 2,
            self._garbage: 3,
        }
        (make,) = self._random.choices(list(weights), list(weights.values()))
        return make()

    def _learn(self) -> tuple[str, bytes]:
        pick = self._random.choice
        model = pick(MODELS)
        request = pb.LearnRequest(
            model=model, samples=self._sound[model], labels=encode_labels(["new"] * ROWS)
        )
        # With ids, a sound request would replace the model's samples.
        request.ids.extend(pick([[], IDS]))
        label = request.labels[self._random.randrange(ROWS)]
        self._one_of(
            *[lambda: self._spoil(request.samples, model)] * 8,
            request.labels.pop,
            lambda: request.ids.extend(pick([IDS[:1], IDS[:1] * ROWS, ["x" * 999, *IDS[1:]]])),
            lambda: request.labels.add(number=1),
            label.Clear,
            lambda: setattr(label, "text", pick(["", "é" * 5000])),
            lambda: setattr(request, "model", pick(BAD_NAMES)),
            lambda: request.origin.CopyFrom(pb.Origin(producer="p", sequence=pick([0, -1]))),
            lambda: request.origin.CopyFrom(pb.Origin(producer=pick(["", "p" * 999]), sequence=1)),
        )
        stream = "LearnStream", pb.LearnStreamRequest(batch=request).SerializeToString()
        return pick([("Learn", request.SerializeToString()), stream])

    def _predict(self) -> tuple[str, bytes]:
        pick = self._random.choice
        model = pick(MODELS)
        request = pb.PredictRequest(model=model, samples=self._sound[model])
        self._one_of(
            *[lambda: self._spoil(request.samples, model)] * 6,
            lambda: setattr(request, "model", pick([*BAD_NAMES, "absent"])),
            lambda: setattr(request, "top_k", 2**32 - 1),
            lambda: setattr(request, "false_alarm_rate", pick([-1, 0, 1, np.nan, np.inf])),
            lambda: setattr(request, pick(["similar", "reasons"]), 2**32 - 1),
            lambda: setattr(request, "prior", pick(BAD_NAMES)),
            lambda: request.ids.extend(pick([["a"], ["a"] * ROWS, ["", "a", "b", "c"]])),
        )
        stream = "PredictStream", pb.PredictStreamRequest(batch=request).SerializeToString()
        return pick([("Predict", request.SerializeToString()), stream])

    def _correction(self) -> tuple[str, bytes]:
        pick = self._random.choice
        model = pick(MODELS)
        known = pb.Label(number=0)
        bad = pick(BAD_LABELS)
        absent = pb.Label(number=self._random.randrange(2, 2**63))
        request = pick(
            [
                pb.ForgetRequest(model=model, label=pick([bad, absent])),
                pb.RenameRequest(model=model, label=pick([bad, absent]), new_label=known),
                pb.RenameRequest(model=model, label=known, new_label=bad),
                pb.FeedbackRequest(model=model, ids=["0", "1"], labels=[known, bad]),
                pb.FeedbackRequest(
                    model=model, ids=pick([[], ["0"], ["0", "0"]]), labels=[known] * 2
                ),
            ]
        )
        return _call_of(request)

    def _edit(self) -> tuple[str, bytes]:
        pick = self._random.choice
        model = pick(MODELS)
        known = pb.Label(number=1)
        name = pick(BAD_NAMES)
        bad = pick(BAD_LABELS)
        ids = [IDS[0], pick([IDS[0], "", "x" * 999])]
        request = pick(
            [
                pb.RelabelRequest(model=model, ids=ids, labels=[known] * 2),
                pb.RelabelRequest(model=model, ids=IDS[:2], labels=pick([[known], [known, bad]])),
                pb.DeleteRequest(model=model, ids=pick([ids, []]), wait=True),
                pb.DeleteRequest(model=pick([name, "absent"]), ids=IDS),
                pb.ForgetRequest(model=model, label=bad, erase=True),
                pb.RebuildRequest(model=model, preset=name),
                pb.RebuildRequest(model=model, stem=name),
                pb.RebuildRequest(model=model, text_stem=name),
                pb.SetHistoryRequest(model=model, capacity_bytes=pick([-1, -(2**63)])),
                pb.ListSamplesRequest(model=model, ids=ids),
                pb.ListSamplesRequest(model=model, limit=2**32 - 1),
                pb.ListSamplesRequest(model=model, contains="word " * 1000),
                pb.ListSourcesRequest(model=model, limit=2**32 - 1),
                pb.ListSuspectsRequest(model=model, limit=2**32 - 1),
                pb.ListForReviewRequest(model=model, limit=2**32 - 1),
                pb.ListOffsetsRequest(model=name),
            ]
        )
        return _call_of(request)

    def _admin(self) -> tuple[str, bytes]:
        pick = self._random.choice
        model = pick(MODELS)
        bad = pick(BAD_NAMES)
        chunk = self._random.randbytes(self._random.randrange(200))
        request = pick(
            [
                pb.StatusRequest(model=bad),
                pb.CreateModelRequest(model=bad),
                pb.CreateModelRequest(model="new", preset=bad),
                pb.CreateModelRequest(model="new", stem=bad),
                pb.DeleteModelRequest(model=pick([bad, "absent"])),
                pb.CreateCheckpointRequest(model=model, name=pick([bad, ""])),
                pb.ListCheckpointsRequest(model=bad),
                pb.DeleteCheckpointRequest(model=model, name=pick([bad, "absent"])),
                pb.RollbackRequest(model=model, name=pick([bad, "absent"])),
                pb.ExportCheckpointRequest(model=model, name=pick([bad, "absent"])),
                pb.ImportCheckpointRequest(model=pick([model, "new"]), name="in", chunk=chunk),
            ]
        )
        return _call_of(request)

    def _garbage(self) -> tuple[str, bytes]:
        """Make bytes that are no message, since they begin with a wire type that does not exist."""
        noise = self._random.randbytes(self._random.randrange(100))
        return self._random.choice(list(METHODS)), b"\x0f" + noise

    def _spoil(self, samples: pb.Samples, model: str) -> None:
        pick = self._random.choice
        row = self._random.randrange(ROWS)
        # Any model of rows may gain another's columns.
        kind = self._sound[model].WhichOneof("kind")
        other = pick([each for each in self._sound.values() if each.WhichOneof("kind") != kind])
        spoilers = self._spoil_tensor, self._spoil_photo, self._spoil_row, self._spoil_mixed_row
        own = partial(spoilers[MODELS.index(model)], samples, row)
        self._one_of(samples.Clear, lambda: samples.CopyFrom(other), *[own] * 6)

    def _spoil_tensor(self, samples: pb.Samples, row: int) -> None:
        tensor = samples.tensor
        pick = self._random.choice
        values = np.zeros((ROWS, WIDTH))
        values[row, self._random.randrange(WIDTH)] = pick([np.nan, np.inf, -np.inf, 1e300])
        shape = [pick([0, 1, 5, 2**31, 2**32 - 1]) for _ in range(self._random.randrange(7))]
        self._one_of(
            lambda: samples.CopyFrom(encode_samples(values)),
            lambda: samples.CopyFrom(encode_samples(np.zeros((ROWS, WIDTH + pick([-1, 1, 5000]))))),
            lambda: tensor.CopyFrom(pb.Tensor(data_type=tensor.data_type, shape=shape)),
            lambda: setattr(tensor, "data", tensor.data[: -self._random.randint(1, 40)]),
            lambda: setattr(tensor, "data_type", pick([0, 1, 5, 99, -1])),
        )

    def _spoil_photo(self, samples: pb.Samples, row: int) -> None:
        samples.photos.files[row] = self._damaged(samples.photos.files[row])

    def _spoil_row(self, samples: pb.Samples, row: int) -> None:
        table = samples.table
        cells = table.rows[row].cells
        self._one_of(
            cells.pop,
            cells.add,
            lambda: table.ClearField(self._random.choice(["rows", "columns"])),
            lambda: table.columns.__setitem__(1, self._random.choice(["size", "x" * 999])),
            lambda: setattr(cells[0], "number", self._random.choice([np.inf, -1e300])),
        )

    def _spoil_mixed_row(self, samples: pb.Samples, row: int) -> None:
        cells = dict(zip(samples.table.columns, samples.table.rows[row].cells, strict=True))
        photo = cells["photo"]
        note = cells["note"]
        width = cells["width"]
        self._one_of(
            samples.table.rows[row].cells.pop,
            lambda: setattr(photo, "photo", self._damaged(photo.photo)),
            lambda: setattr(photo, self._random.choice(["text", "category"]), "a photo"),
            lambda: setattr(note, "photo", photo.photo),
            lambda: setattr(note, "embedding", bytes(self._random.choice([3, 16]))),
            lambda: setattr(width, "number", self._random.choice([np.inf, -1e300])),
        )

    def _damaged(self, file: bytes) -> bytes:
        cut = file[: self._random.randrange(1, len(file) // 2)]
        return self._random.choice([cut, file[::-1], b"GIF89a" + file])

    def _one_of(self, *faults: Callable[[], object]) -> None:
        self._random.choice(faults)()


@dataclass(frozen=True)
class Report:
    codes: Counter[str]
    unchanged: bool
    edits: int
    wrong_samples: int

    @property
    def passed(self) -> bool:
        return self.unchanged and not self.wrong_samples and self.codes.keys() <= REFUSALS


def run(address: str, requests: int, seed: int = 0) -> Report:
    """Send malformed requests to the daemon at `address`, which must have `MIXED_OPTIONS`."""
    for model in MODELS:
        with Client(address, model) as client:
            samples = sound_samples(model, np.random.default_rng(seed))
            client.learn(samples, [0, 1] * (ROWS // 2), ids=IDS)
            client.predict(samples, ids=range(ROWS))
    faults = Faults(seed)
    codes = Counter[str]()
    with (
        grpc.insecure_channel(address, channel_options(address)) as channel,
        Client(address, "edited") as edited,
    ):
        ledger = Ledger(edited, seed)
        ledger.edit()
        before = _state(address)
        for number in range(1, requests + 1):
            if number % REQUESTS_PER_EDIT == 0:
                ledger.edit()
            method, message = faults.request()
            # On the wire, every call is a stream.
            send: Any = channel.stream_stream(f"/sedem.v1.SedemService/{method}")
            call = send(iter([message]))
            with suppress(grpc.RpcError):
                list(call)
            codes[call.code().name] += 1
        ledger.await_rebuild()
        return Report(codes, _state(address) == before, ledger.edits, ledger.wrong_samples())


def _call_of(request: Message) -> tuple[str, bytes]:
    return type(request).__name__.removesuffix("Request"), request.SerializeToString()


def _state(address: str) -> list[object]:
    """Return a digest of every byte that the models hold, and what the daemon lists."""
    state: list[object] = []
    for model in MODELS:
        with Client(address, model) as client, tempfile.TemporaryDirectory() as folder:
            state += [[each.name for each in client.list_models()], client.list_checkpoints()]
            state += [client.status().history, client.samples(), client.review()]
            client.create_checkpoint("state")
            path = Path(folder, "state")
            client.export_checkpoint("state", path)
            client.delete_checkpoint("state")
            state.append(contents(Checkpoint.read(path)))
    return state


@click.command()
@click.option("--requests", default=10_000)
@click.option("--seed", default=0)
def main(requests: int, seed: int) -> None:
    with DaemonProcess(*MIXED_OPTIONS) as daemon:
        report = run(daemon.address, requests, seed)
    click.echo(report)
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
