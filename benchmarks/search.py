"""What a search by words costs a daemon that has learned many texts.

python -m benchmarks.search [--texts 100000] [--batch 256] [--text-stem ngrams]

The cost is the daemon's CPU time. A word that no text has is the worst for a page, and one that
many have is the worst for a count. At the end, a text is erased and looked for on the disk.
"""

import json
import tempfile
from collections.abc import Iterator
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import click
import numpy as np

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds

WORDS_A_TEXT, VOCABULARY, LABELS = 16, 5000, 4
REPEATS = 5
SECRET = "xylophonist"


def batches(count: int, size: int) -> Iterator[tuple[list[str], list[int], list[str]]]:
    """Words are as unevenly common as in a language. Only the last text has the secret."""
    rng = np.random.default_rng(0)
    for start in range(0, count, size):
        rows = range(start, min(start + size, count))
        ranks = rng.zipf(1.2, (len(rows), WORDS_A_TEXT)) % VOCABULARY
        texts = [" ".join(f"w{rank}x" for rank in each) for each in ranks]
        texts[-1] += f" {SECRET}" * (rows[-1] == count - 1)
        labels = [row % LABELS for row in rows]
        texts = [f"Topic{label} {text}" for label, text in zip(labels, texts, strict=True)]
        yield texts, labels, [f"t{row}" for row in rows]


def files_with(folder: Path, word: str) -> list[str]:
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file.name for file in files if word.encode() in file.read_bytes()]


@click.command()
@click.option("--texts", default=100_000, show_default=True)
@click.option("--batch", default=256, show_default=True)
@click.option("--text-stem", default="ngrams", show_default=True)
def main(texts: int, batch: int, text_stem: str) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder, "--http-listen", "127.0.0.1:0") as daemon,
        Client(daemon.address, "texts") as client,
    ):
        client.create_model(text_stem=text_stem)
        client.learn_stream(batches(texts, batch))
        client.status()  # So that no fit is left to run meanwhile.
        connection = HTTPConnection(str(daemon.http_address))
        for route in ("samples", "samples/count"):
            for words in ("absent", SECRET, "topic1 w7x", "topic"):
                query = urlencode({"contains": words})
                began = cpu_seconds(daemon.pid)
                for _ in range(REPEATS):
                    connection.request("GET", f"/v1/models/texts/{route}?{query}")
                    reply = json.load(connection.getresponse())
                seconds = (cpu_seconds(daemon.pid) - began) / REPEATS
                found = reply["count"] if "count" in reply else len(reply["samples"])
                click.echo(f"{route}?contains={words}: {found:,} found, {seconds:.3f} s")
        click.echo(f"Files with the word: {files_with(Path(folder), SECRET)}")
        client.delete([f"t{texts - 1}"])
        click.echo(f"Files with it once its text is erased: {files_with(Path(folder), SECRET)}")


if __name__ == "__main__":
    main()
