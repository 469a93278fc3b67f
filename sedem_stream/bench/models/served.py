"""The learner in a daemon of its own, with its log on disk, reached as any client reaches it."""

import json
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from sedem_client import Client, SedemError
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.models import Answers, Growth, LabelledBatch, Model
from sedem_stream.bench.scraping import scrape
from sedem_stream.bench.usage import peak_megabytes
from sedem_stream.datasets.dataset import Batch
from sedem_stream.learner import Learner, Settings, find_device
from sedem_stream.store.checkpoint import Checkpoint

# Seldom enough that the queries add little to the cost of learning.
SECONDS_BETWEEN_QUERIES = 1.0
CHECKPOINT = "bench"


class Served(Model):
    def __init__(self, settings: Settings, device: str) -> None:
        self._settings, self._device = settings, device
        choices = [f"--set={name}={json.dumps(value)}" for name, value in settings.choices.items()]
        with ExitStack() as held:
            self._folder = Path(held.enter_context(TemporaryDirectory(prefix="sedem-bench-")))
            self._daemon = held.enter_context(
                DaemonProcess("--data-dir", self._folder / "data", "--device", device, *choices)
            )
            self._client = held.enter_context(Client(self._daemon.address))
            self._asker = Asker(self._client)
            held.callback(self._asker.stop)
            self._held = held.pop_all()
        self._has_learned = False

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        def remembering_a_query() -> Iterator[LabelledBatch]:
            for batch in batches:
                self._asker.query = batch[0][:1]
                yield batch

        def acknowledged(_: object) -> None:
            self._has_learned = self._asker.active = True

        self._asker.active = self._has_learned
        try:
            self._client.learn_stream(remembering_a_query(), on_receipt=acknowledged)
        finally:
            self._asker.active = False

    def correct(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            ids = [uuid.uuid4().hex for _ in labels]
            self._client.predict(x, ids=ids)
            self._client.feedback(ids, labels)

    def predict(self, x: Batch) -> Answers:
        return Answers.of(self._client.predict(x))

    def copy(self) -> Self:
        with ExitStack() as on_failure:
            twin = type(self)(self._settings, self._device)
            on_failure.callback(twin.close)
            if self._has_learned:
                twin._client.import_checkpoint(CHECKPOINT, self._export())
                twin._client.delete_checkpoint(CHECKPOINT)
                twin._has_learned, twin._asker.query = True, self._asker.query
            on_failure.pop_all()
        return twin

    def growth(self) -> Growth:
        return Growth.of(self._client.status())

    def learner(self) -> Learner:
        return Checkpoint.read(self._export()).restore(find_device(self._device))

    def serving_figures(self) -> dict[str, float]:
        return {
            "memory": self.peak_megabytes(),
            "predictions_answered": len(self._asker.seconds),
            "predictions_failed": self._asker.failures,
            "slowest_prediction_ms": 1000 * max(self._asker.seconds, default=float("nan")),
            "metrics_mismatches": len(self._metrics_unlike_status()),
        }

    def peak_megabytes(self) -> float:
        return peak_megabytes(self.pid)

    @property
    def pid(self) -> int:
        return self._daemon.pid

    def close(self) -> None:
        self._held.close()

    def _export(self) -> Path:
        path = self._folder / "exported.safetensors"
        self._client.create_checkpoint(CHECKPOINT)
        self._client.export_checkpoint(CHECKPOINT, path)
        self._client.delete_checkpoint(CHECKPOINT)
        return path

    def _metrics_unlike_status(self) -> list[str]:
        status = self._client.status()
        expected = {
            "sedem_experts": len(status.experts),
            "sedem_buffer_samples": status.buffer_size,
            "sedem_buffer_capacity": status.buffer_capacity,
            "sedem_samples_learned_total": status.samples_seen,
            "sedem_expansions_total": status.expansions,
            "sedem_expansion_signal": status.expansion_signal,
            "sedem_prequential_accuracy": status.prequential_accuracy,
        }
        scraped = {sample.name: sample.value for sample in scrape(self._daemon.metrics_url)}
        return [name for name, value in expected.items() if scraped.get(name) != value]


class Asker:
    """A caller that goes on asking for single predictions while the daemon learns."""

    def __init__(self, client: Client) -> None:
        self.query: Batch | None = None
        self.active = False
        self.seconds: list[float] = []
        self.failures = 0
        self._client, self._stopped = client, threading.Event()
        self._thread = threading.Thread(target=self._ask, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _ask(self) -> None:
        while not self._stopped.wait(SECONDS_BETWEEN_QUERIES):
            if not self.active:
                continue
            start = time.perf_counter()
            try:
                self._client.predict(self.query)
            except SedemError:
                self.failures += 1
            else:
                self.seconds.append(time.perf_counter() - start)
