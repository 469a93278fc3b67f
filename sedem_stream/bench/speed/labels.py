"""A daemon's model of 10,000 labels, beside one of 100."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np

from sedem_client import Client
from sedem_stream.bench.generated import Embeddings
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import BATCH_SIZE, Rig
from sedem_stream.bench.scoring import percent
from sedem_stream.bench.usage import peak_megabytes
from sedem_stream.datasets import Samples, batches

FEW_LABELS = 100
MANY_LABELS = 10_000
SAMPLES_PER_LABEL = 8
QUERIES = 400
CALLS_PER_TURN = 20
CHECKPOINT_NAME = "learned"


def measure(rig: Rig) -> Iterator[Measurement]:
    """Time single predictions, on the large model after a rollback to a checkpoint."""
    label_count = rig.scaled(MANY_LABELS, FEW_LABELS)
    embeddings = Embeddings(label_count)
    random = np.random.default_rng(1)
    query_count = rig.scaled(QUERIES, 5 * CALLS_PER_TURN)
    small_queries = embeddings.of(random.integers(FEW_LABELS, size=query_count))
    truths = random.integers(label_count, size=query_count)
    large_queries = embeddings.of(truths)

    with rig.daemon("--set", f"max_labels={label_count}") as daemon:
        small = _teach(daemon.new_client(), embeddings, FEW_LABELS)
        small_megabytes = peak_megabytes(daemon.pid)
        large = _teach(daemon.new_client(), embeddings, label_count)
        answers_before = large.predict(large_queries).labels
        large.rollback(CHECKPOINT_NAME)

        large_ms = []
        small_ms = []
        for start in range(0, query_count, CALLS_PER_TURN):
            turn = slice(start, start + CALLS_PER_TURN)
            large_ms += _latencies_ms(large, large_queries[turn])
            small_ms += _latencies_ms(small, small_queries[turn])
        large_megabytes = peak_megabytes(daemon.pid)
        answers_after = [large.predict(query[None]).labels[0] for query in large_queries]

    what = f"{label_count:,} labels"
    against = f"{FEW_LABELS} labels"
    yield Measurement(
        what, "ms a prediction", median(large_ms), against, median(small_ms), at_most=2
    )
    yield Measurement(what, "peak MB", large_megabytes, against, small_megabytes)
    yield Measurement(
        f"{what}, one by one after the rollback",
        "% right",
        percent(truths == answers_after),
        "In one batch, before it",
        percent(truths == answers_before),
    )


def _teach(client: Client, embeddings: Embeddings, label_count: int) -> Client:
    y = np.arange(label_count).repeat(SAMPLES_PER_LABEL)
    client.learn_stream(batches(embeddings.of(y), y, BATCH_SIZE))
    client.create_checkpoint(CHECKPOINT_NAME)
    return client


def _latencies_ms(client: Client, queries: Samples) -> list[float]:
    return [1000 * wall_seconds(partial(client.predict, query[None])) for query in queries]
