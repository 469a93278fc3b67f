"""What texts cost a daemon: to learn, beside the encoder alone, and to answer as they lengthen."""

import time
from collections.abc import Iterator
from functools import partial

from sedem_stream.bench.measurement import Measurement
from sedem_stream.bench.rig import Rig
from sedem_stream.datasets import Dataset
from sedem_stream.reading.texts import MOST_CHARACTERS

LEARNED_TEXTS = 2000
# This many texts load the encoder before anything is timed.
WARM_UP_TEXTS = 8
LENGTHS_IN_CHARACTERS = (MOST_CHARACTERS // 100, MOST_CHARACTERS // 10, MOST_CHARACTERS)


def measure(rig: Rig, data: Dataset, stem: str) -> Iterator[Measurement]:
    count = rig.scaled(LEARNED_TEXTS, 2 * WARM_UP_TEXTS)
    texts = data.x_train[:count].tolist()
    labels = data.y_train[:count].tolist()
    encoder_seconds = _time_encoder(rig, stem, texts)
    with rig.daemon("--threads", 1, "--text-stem", stem) as daemon:
        client = daemon.new_client()
        client.learn(texts[:WARM_UP_TEXTS], labels[:WARM_UP_TEXTS])

        def learn_and_fit() -> None:
            client.learn(texts[WARM_UP_TEXTS:], labels[WARM_UP_TEXTS:])
            client.predict(texts[:1])

        yield Measurement(
            f"Learning {len(texts):,} texts",
            "CPU s",
            daemon.cpu_seconds_for(learn_and_fit),
            "sentence-transformers, only encoding them",
            encoder_seconds,
            at_most=1.43,
        )

        daemon.wait_until_idle()
        prose = " ".join(data.x_train)
        prose *= MOST_CHARACTERS // len(prose) + 1
        for length in map(rig.scaled, LENGTHS_IN_CHARACTERS):
            seconds = daemon.cpu_seconds_for(partial(client.predict, [prose[:length]]))
            yield Measurement(f"Answering a text of {length:,} characters", "CPU s", seconds)


def _time_encoder(rig: Rig, stem: str, texts: list[str]) -> float:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(stem, device=str(rig.device))
    encoder.encode(texts[:WARM_UP_TEXTS])
    start = time.process_time()
    encoder.encode(texts[WARM_UP_TEXTS:])
    return time.process_time() - start
