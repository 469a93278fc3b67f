"""What texts cost a daemon in CPU time, beside the encoder alone, and as they grow longer.

python -m benchmarks.text_cost TEXTS.csv

The table has short English texts in `text`, and a column `label`.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import click
import pandas as pd

from sedem_client import Client, SedemError
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds
from sedem_stream.features.stems.languages import ENGLISH
from sedem_stream.reading.texts import MOST_CHARACTERS

# So many texts load the encoder before anything is timed.
WARM_UP = 8
LENGTHS = (MOST_CHARACTERS // 100, MOST_CHARACTERS // 10, MOST_CHARACTERS)


def encoder_seconds(texts: list[str]) -> float:
    from sentence_transformers import SentenceTransformer

    encoder = SentenceTransformer(ENGLISH, device="cpu")
    encoder.encode(texts[:WARM_UP])
    start = time.process_time()
    encoder.encode(texts[WARM_UP:])
    return time.process_time() - start


def daemon_seconds(daemon: DaemonProcess, work: Callable[[], object]) -> float:
    start = cpu_seconds(daemon.pid)
    work()
    return cpu_seconds(daemon.pid) - start


def refuse(client: Client, text: str) -> None:
    with suppress(SedemError):
        client.predict([text])
        raise click.ClickException("a text past the limit was answered")


@click.command(help=__doc__)
@click.argument("data")
@click.option("--rows", default=2000, help="To learn.")
def main(data: str, rows: int) -> None:
    table = pd.read_csv(data, dtype=str, keep_default_na=False)
    texts, labels = table["text"].tolist()[:rows], table["label"].tolist()[:rows]
    alone = encoder_seconds(texts)
    with DaemonProcess("--threads", 1) as daemon, Client(daemon.address) as client:

        def learn() -> None:
            client.learn(texts[WARM_UP:], labels[WARM_UP:])
            client.predict(texts[:1])  # The sources are fitted by the time it is answered.

        client.learn(texts[:WARM_UP], labels[:WARM_UP])
        learning = daemon_seconds(daemon, learn)
        click.echo(f"encoder alone: {alone:.1f} s; learning: {learning:.1f} s")
        click.echo(f"rate as a share of the encoder's: {alone / learning:.2f}")

        prose = " ".join(table["text"])
        prose *= MOST_CHARACTERS // len(prose) + 1
        for length in LENGTHS:
            seconds = daemon_seconds(daemon, partial(client.predict, [prose[:length]]))
            click.echo(f"{length:,} characters: {seconds:.2f} s")
        seconds = daemon_seconds(daemon, partial(refuse, client, prose[: MOST_CHARACTERS + 1]))
        click.echo(f"one character more is refused in {seconds:.2f} s")


if __name__ == "__main__":
    main()
