"""A daemon's model of 10,000 labels, beside one of 100."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from sedem_client import Client
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.bench.speed.rig import LARGE_BATCH, durable_daemon
from sedem_stream.bench.usage import peak_megabytes
from sedem_stream.datasets import Labels, Samples, batches

FEW, MANY, SAMPLES = 100, 10_000, 8
# As wide as a sentence's embedding. Labels overlap in every value, yet can be told apart.
WIDTH, SPREAD = 384, 2.0
QUERIES, RUN = 400, 20


def measure(device: torch.device, fraction: float) -> Iterator[Ratio]:
    rng, count = np.random.default_rng(0), max(round(fraction * MANY), FEW)
    centres = rng.standard_normal((count, WIDTH), np.float32)

    def samples(labels: Labels) -> Samples:
        return centres[labels] + SPREAD * rng.standard_normal((len(labels), WIDTH), np.float32)

    with (
        durable_daemon(device, "--set", f"max_labels={count}") as daemon,
        Client(daemon.address, "few") as few,
        Client(daemon.address, "many") as many,
    ):
        peaks, queries = [], {}
        for client, labels in ((few, FEW), (many, count)):
            y = np.arange(labels).repeat(SAMPLES)
            client.learn_stream(batches(samples(y), y, LARGE_BATCH))
            client.create_checkpoint("learned")
            truths = rng.integers(labels, size=QUERIES)
            queries[client] = samples(truths)
            peaks.append(peak_megabytes(daemon.pid))
        x, what, against = queries[many], f"{count:,} labels", f"{FEW} labels"
        unsaved = many.predict(x).labels
        many.rollback("learned")

        times: dict[Client, list[float]] = {many: [], few: []}
        for start in range(0, QUERIES, RUN):
            for client, took in times.items():
                run = queries[client][start : start + RUN]
                took += [1000 * seconds(partial(client.predict, row[None])) for row in run]
        of_many, of_few = np.median(list(times.values()), axis=1)
        yield Ratio(what, against, "ms a prediction", of_many, of_few, at_most=2)
        yield Ratio(what, against, "peak MB", peak_megabytes(daemon.pid), peaks[0])

        restored = [many.predict(row[None]).labels[0] for row in x]
        accuracies = (100 * np.mean(truths == each) for each in (restored, unsaved))
        what += ", from a checkpoint"
        yield Ratio(what, "All scored, before the checkpoint", "% right", *accuracies)
