"""`sedem demo --console`: real models with work left in them for a person."""

import ast
import signal
import sysconfig
from contextlib import suppress
from pathlib import Path

import numpy as np
from rich.console import Console

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.display import some, table
from sedem_stream.datasets import Dataset, as_batch, load

WRONG_LABELS = 8
MOST_LEARNED, MOST_WAITING, BATCH_SIZE = 5000, 500, 250
# Small enough that so short a stream earns more than one expert.
BUFFER = 200
MODULES = {
    "asyncio": "asyncio/*.py",
    "decimal": "_pydecimal.py",
    "email": "email/**/*.py",
    "importlib": "importlib/**/*.py",
    "ipaddress": "ipaddress.py",
    "logging": "logging/*.py",
    "unittest": "unittest/*.py",
}


def serve_console(data: str | None, console: Console) -> None:
    """Until interrupted. With no `data`, it serves what needs no download."""
    models = {"demo": load(data)} if data else {each.name: each for each in data_at_hand()}
    settings = "--set", "text_stem=ngrams", "--set", f"buffer_capacity={BUFFER}"
    with (
        suppress(KeyboardInterrupt),
        DaemonProcess("--http-listen", "127.0.0.1:0", *settings) as daemon,
    ):
        rows = []
        for name, dataset in models.items():
            with console.status(f"Teaching {name}"), Client(daemon.address, name) as client:
                rows.append([name, *prepare(client, dataset)])
        console.print(table(["model", "learned", "wrong labels", "to review", "untaught"], rows))
        console.print(
            f"\nThe console is at {daemon.http_url}, and gRPC at {daemon.address}", soft_wrap=True
        )
        console.print("Ctrl-C stops the daemon, and nothing is kept.")
        signal.pause()


def prepare(client: Client, dataset: Dataset) -> list[str]:
    """Teach a few labels wrongly and one not at all, and leave the test part waiting.

    Returns a row of the summary.
    """
    rng = np.random.default_rng(0)
    labels = np.unique(dataset.y_train)
    taught = labels[:-1] if len(labels) > 2 else labels
    rows = rng.permutation(np.flatnonzero(np.isin(dataset.y_train, taught)))[:MOST_LEARNED]
    classes = np.searchsorted(taught, dataset.y_train[rows])
    # Labels join the stream one after another, and stay.
    order = np.argsort(rng.uniform(0.8 * classes / len(taught), 1))
    rows, classes = rows[order], classes[order]
    # In the last tenth, by when every label has begun.
    late = np.arange(len(rows) - len(rows) // 10, len(rows))
    wrong = rng.permutation(late)[: WRONG_LABELS if len(taught) > 1 else 0]
    classes[wrong] = (classes[wrong] + len(taught) // 2) % len(taught)

    client.learn_stream(
        (
            as_batch(dataset.x_train[rows[at : at + BATCH_SIZE]]),
            taught[classes[at : at + BATCH_SIZE]].tolist(),
            [f"train-{row}" for row in rows[at : at + BATCH_SIZE]],
        )
        for at in range(0, len(rows), BATCH_SIZE)
    )
    waiting = rng.permutation(len(dataset.y_test))[:MOST_WAITING]
    client.predict(as_batch(dataset.x_test[waiting]), ids=[f"test-{row}" for row in waiting])
    return [f"{len(rows):,}", str(len(wrong)), str(len(waiting)), some(labels[len(taught) :])]


def data_at_hand() -> list[Dataset]:
    return [_docstrings(), _digits(), _segments()]


def _docstrings() -> Dataset:
    """The first paragraphs of this Python's docstrings, labelled with their modules."""
    modules = {}
    for module, pattern in MODULES.items():
        for path in sorted(Path(sysconfig.get_path("stdlib")).glob(pattern)):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
                    words = (ast.get_docstring(node) or "").partition("\n\n")[0].split()
                    if 6 <= len(words) <= 40:
                        modules[" ".join(words)] = module
    texts = np.array(list(modules), dtype=object)
    return Dataset.holding_out("docstrings", texts, np.array(list(modules.values())))


def _digits() -> Dataset:
    """UCI's handwritten digits, which scikit-learn bundles: 1,797 images of 8×8."""
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]

    digits = load_digits()
    return Dataset.holding_out("digits", (digits.images * 255 / 16).astype(np.uint8), digits.target)


def _segments() -> Dataset:
    """As the demo's default data, but with its columns' names."""
    from river.datasets import ImageSegments

    rows, labels = zip(*ImageSegments(), strict=True)
    return Dataset.holding_out("segments", np.array(rows, dtype=object), np.array(labels))
