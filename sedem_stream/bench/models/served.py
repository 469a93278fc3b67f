"""The learner in a daemon of its own, with its log on disk, reached through the client."""

import json
import math
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from sedem_client import Client, SedemError
from sedem_stream.bench.models.model import Answers, Growth, LabelledBatch, Model
from sedem_stream.bench.scraping import scrape
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.bench.usage import peak_megabytes
from sedem_stream.datasets import Inputs
from sedem_stream.learner import Learner, Settings, find_device
from sedem_stream.store.checkpoint import Checkpoint

# This is seldom enough that the background queries add little to the cost of learning.
SECONDS_BETWEEN_QUERIES = 1.0
CHECKPOINT_NAME = "bench"


def daemon_with(settings: Settings, device: str) -> ScratchDaemon:
    """Return a daemon, not yet started, whose new models have these settings."""
    options = [f"--set={name}={json.dumps(value)}" for name, value in settings.choices.items()]
    return ScratchDaemon("--device", device, *options)


class Served(Model):
    def __init__(self, settings: Settings, device: str) -> None:
        self._settings = settings
        self._device = device
        self._has_learned = False
        with ExitStack() as resources:
            self._daemon = resources.enter_context(daemon_with(settings, device))
            self._client = self._daemon.new_client()
            self._caller = BackgroundCaller(self._client)
            resources.callback(self._caller.stop)
            self._resources = resources.pop_all()

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        def batches_that_set_the_query() -> Iterator[LabelledBatch]:
            for inputs, labels in batches:
                self._caller.query = inputs[:1]
                yield inputs, labels

        def start_querying(_receipt: object) -> None:
            self._has_learned = True
            self._caller.is_active = True

        # A model cannot answer before its first batch is acknowledged.
        self._caller.is_active = self._has_learned
        try:
            self._client.learn_stream(batches_that_set_the_query(), on_receipt=start_querying)
        finally:
            self._caller.is_active = False

    def correct(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            ids = [uuid.uuid4().hex for _ in labels]
            self._client.predict(x, ids=ids)
            self._client.feedback(ids, labels)

    def predict(self, x: Inputs) -> Answers:
        return Answers.of(self._client.predict(x))

    def copy(self) -> Self:
        with ExitStack() as on_failure:
            twin = type(self)(self._settings, self._device)
            on_failure.callback(twin.close)
            if self._has_learned:
                twin._client.import_checkpoint(CHECKPOINT_NAME, self._export())
                twin._client.delete_checkpoint(CHECKPOINT_NAME)
                twin._has_learned = True
                twin._caller.query = self._caller.query
            on_failure.pop_all()
        return twin

    def growth(self) -> Growth:
        return Growth.of(self._client.status())

    def learner(self) -> Learner:
        return Checkpoint.read(self._export()).restore(find_device(self._device))

    def serving_figures(self) -> dict[str, float]:
        return {
            "memory": self.peak_megabytes(),
            "predictions_answered": len(self._caller.latencies),
            "predictions_failed": self._caller.failures,
            "slowest_prediction_ms": 1000 * max(self._caller.latencies, default=math.nan),
            "metrics_mismatches": self._count_metrics_that_differ_from_status(),
        }

    def peak_megabytes(self) -> float:
        return peak_megabytes(self.pid)

    @property
    def pid(self) -> int:
        return self._daemon.pid

    def close(self) -> None:
        self._resources.close()

    def _export(self) -> Path:
        path = self._daemon.folder / "exported.safetensors"
        self._client.create_checkpoint(CHECKPOINT_NAME)
        self._client.export_checkpoint(CHECKPOINT_NAME, path)
        self._client.delete_checkpoint(CHECKPOINT_NAME)
        return path

    def _count_metrics_that_differ_from_status(self) -> int:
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
        return sum(scraped.get(name) != value for name, value in expected.items())


class BackgroundCaller:
    """A thread that goes on asking for single predictions while the daemon learns."""

    def __init__(self, client: Client) -> None:
        self.query: Inputs | None = None
        self.is_active = False
        self.latencies: list[float] = []
        """The seconds that each answered call took."""
        self.failures = 0
        self._client = client
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._call_until_stopped, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _call_until_stopped(self) -> None:
        while not self._stopped.wait(SECONDS_BETWEEN_QUERIES):
            if not self.is_active:
                continue
            start = time.perf_counter()
            try:
                self._client.predict(self.query)
            except SedemError:
                self.failures += 1
            else:
                self.latencies.append(time.perf_counter() - start)
