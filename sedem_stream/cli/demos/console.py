"""`sedem demo --console`: models with wrong labels to find and inputs to review."""

import ast
import signal
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from rich.console import Console

from sedem_client import Client, StreamBatch
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli.output.display import some, table
from sedem_stream.datasets import Dataset, as_batch, load

WRONG_LABELS = 8
MAX_LEARNED_SAMPLES = 5000
MAX_WAITING_INPUTS = 500
BATCH_SIZE = 250
# The buffer is small enough that so short a stream still earns more than one expert.
BUFFER_SAMPLES = 200
# The last label joins the stream within this share of it.
LABELS_JOIN_BY_SHARE = 0.8
# The modules of Python's standard library whose docstrings are the texts, with their files.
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
    """Serve the console until interrupted. With no `data`, use data that needs no download."""
    if data:
        models = {"demo": load(data)}
    else:
        models = {dataset.name: dataset for dataset in bundled_datasets()}
    options = ["--http-listen", "127.0.0.1:0"]
    options += ["--set", "text_stem=ngrams", "--set", f"buffer_capacity={BUFFER_SAMPLES}"]
    with suppress(KeyboardInterrupt), DaemonProcess(*options) as daemon:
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
    """Teach a data set with a few wrong labels and one class withheld, and leave inputs waiting.

    Returns:
        The cells of this model's row in the summary.
    """
    rng = np.random.default_rng(0)
    labels = np.unique(dataset.y_train)
    taught = labels[:-1] if len(labels) > 2 else labels
    untaught = labels[len(taught) :]
    eligible_rows = np.flatnonzero(np.isin(dataset.y_train, taught))
    rows = rng.permutation(eligible_rows)[:MAX_LEARNED_SAMPLES]
    classes = np.searchsorted(taught, dataset.y_train[rows])

    # Labels join the stream one after another, and then stay.
    first_times = LABELS_JOIN_BY_SHARE * classes / len(taught)
    order = np.argsort(rng.uniform(first_times, 1))
    rows = rows[order]
    classes = classes[order]

    # The wrong labels are in the last tenth of the stream, when every label has joined.
    last_tenth = np.arange(len(rows) - len(rows) // 10, len(rows))
    wrong_count = WRONG_LABELS if len(taught) > 1 else 0
    wrong = rng.permutation(last_tenth)[:wrong_count]
    classes[wrong] = (classes[wrong] + len(taught) // 2) % len(taught)
    client.learn_stream(_batches(dataset, rows, taught[classes]))

    waiting = rng.permutation(len(dataset.y_test))[:MAX_WAITING_INPUTS]
    client.predict(as_batch(dataset.x_test[waiting]), ids=[f"test-{row}" for row in waiting])
    return [f"{len(rows):,}", str(len(wrong)), str(len(waiting)), some(untaught)]


def _batches(dataset: Dataset, rows: np.ndarray, labels: np.ndarray) -> Iterator[StreamBatch]:
    for start in range(0, len(rows), BATCH_SIZE):
        part = slice(start, start + BATCH_SIZE)
        ids = [f"train-{row}" for row in rows[part]]
        yield StreamBatch(as_batch(dataset.x_train[rows[part]]), labels[part].tolist(), ids)


def bundled_datasets() -> list[Dataset]:
    return [_docstrings(), _digits(), _segments()]


def _docstrings() -> Dataset:
    """Load the first paragraphs of this Python's docstrings, labelled with their modules."""
    standard_library = Path(sysconfig.get_path("stdlib"))
    module_by_text = {}
    for module, pattern in MODULES.items():
        for path in sorted(standard_library.glob(pattern)):
            for text in _first_paragraphs(path):
                module_by_text[text] = module
    texts = np.array(list(module_by_text), dtype=object)
    return Dataset.holding_out("docstrings", texts, np.array(list(module_by_text.values())))


def _first_paragraphs(path: Path) -> Iterator[str]:
    """Yield the first paragraph of each docstring in a file, if it is about a sentence long."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            paragraph, _, _ = (ast.get_docstring(node) or "").partition("\n\n")
            words = paragraph.split()
            if 6 <= len(words) <= 40:
                yield " ".join(words)


def _digits() -> Dataset:
    """Load UCI's handwritten digits, which scikit-learn bundles: 1,797 images of 8×8."""
    from sklearn.datasets import load_digits  # type: ignore[import-untyped]

    digits = load_digits()
    images = (digits.images * 255 / 16).astype(np.uint8)
    return Dataset.holding_out("digits", images, digits.target)


def _segments() -> Dataset:
    """Load the plain demo's default data, as rows with named columns."""
    from river.datasets import ImageSegments

    rows, labels = zip(*ImageSegments(), strict=True)
    return Dataset.holding_out("segments", np.array(rows, dtype=object), np.array(labels))
