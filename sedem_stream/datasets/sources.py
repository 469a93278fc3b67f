"""Where a data set comes from: a name, an `.npz` archive or a CSV file."""

import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from sedem_stream.datasets.dataset import Dataset, Labels, Samples
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import ReadOptions, Table, table_records
from sedem_stream.ingest.tables.columns import usual_labels

_TORCHVISION = {"mnist": "MNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}
_NAMES = (*_TORCHVISION, "segments")


def load(source: str | Path, label: str | None = None) -> Dataset:
    """Load a data set by name, an `.npz` or a CSV.

    A CSV's `label` column is by default the one that `learn` would take, or else the last. A source
    without a test part has a fixed random fifth held out.
    """
    data = load_whole(source, label)
    return data if len(data.y_test) else data.for_validation()


def load_whole(source: str | Path, label: str | None = None) -> Dataset:
    """As `load`, but nothing is held out: the test part is the source's own, or empty."""
    if source == "segments":
        return _segments()
    if isinstance(source, str) and source in _TORCHVISION:
        return _download(source)
    path = Path(source)
    if not path.is_file():
        raise InvalidInput(f"{source} is neither a file nor one of {', '.join(_NAMES)}")
    if path.suffix.lower() == ".npz":
        return _archive(path)
    return Dataset.untested(path.stem, *read_csv(path, label))


def read_csv(path: Path, label: str | None = None) -> tuple[Samples, Labels]:
    """Every row of a labelled table, in file order: a matrix if every cell is a number."""
    options = ReadOptions("learn", label)
    records = table_records(path, options)
    if label is None and (first := next(iter(records), None)) and not usual_labels(first[1]):
        options = replace(options, label=next(reversed(first[1]), None))
    table = Table(str(path), records, options)
    if table.unlabelled:
        warnings.warn(f"{path}: rows with no label are left out: {table.unlabelled}", stacklevel=2)
    batches = list(table.batches())
    # NumPy turns all of them into text if one is.
    y = np.array([label for batch in batches for label in batch.labels])
    if isinstance(batches[0].x, np.ndarray):
        return np.concatenate([batch.x for batch in batches]), y
    rows = [row for batch in batches for row in batch.x]
    if isinstance(rows[0], dict) and all(
        isinstance(cell, float) for row in rows for cell in row.values()
    ):
        return np.array([list(row.values()) for row in rows]), y
    return np.array(rows, dtype=object), y


def _segments() -> Dataset:
    """UCI Image Segmentation, which river bundles: 2,310 rows of 18 numbers, 7 labels."""
    from river.datasets import ImageSegments

    rows, labels = zip(*ImageSegments(), strict=True)
    x = np.array([list(row.values()) for row in rows])
    return Dataset.untested("segments", x, np.array(labels))


def _download(name: str) -> Dataset:
    import torch.hub
    import torchvision.datasets

    folder = Path(torch.hub.get_dir()) / "datasets"
    source = getattr(torchvision.datasets, _TORCHVISION[name])
    try:
        parts = [source(folder, train=train, download=True) for train in (True, False)]
    except (OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InvalidInput(f"cannot download {name}; give an .npz instead. {cause}") from error
    return Dataset(name, *(np.asarray(a) for part in parts for a in (part.data, part.targets)))


def _archive(path: Path) -> Dataset:
    try:
        with zipfile.ZipFile(path), np.load(path) as archive:
            arrays = dict(archive)
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(f"cannot read {path} as a NumPy archive: {error}") from error

    def part(x_name: str, y_name: str) -> tuple[Samples, Labels]:
        if x_name not in arrays or y_name not in arrays:
            raise InvalidInput(f"{path} needs {x_name} and {y_name}; it has {', '.join(arrays)}")
        x, y = arrays[x_name], arrays[y_name]
        if x.ndim < 2 or not len(x) or y.shape not in [(len(x),), (len(x), 1)]:
            raise InvalidInput(
                f"{path}: {x_name} has shape {x.shape} and {y_name} {y.shape}; "
                "expected vectors or images, and one label for each"
            )
        if y.dtype.kind not in "iuU":
            raise InvalidInput(f"{path}: {y_name} is {y.dtype}; labels are integers or strings")
        return x, y.ravel()

    if "x" in arrays:
        return Dataset.untested(path.stem, *part("x", "y"))
    if "x_test" not in arrays:
        return Dataset.untested(path.stem, *part("x_train", "y_train"))
    data = Dataset(path.stem, *part("x_train", "y_train"), *part("x_test", "y_test"))
    if data.x_train.shape[1:] != data.x_test.shape[1:]:
        raise InvalidInput(
            f"{path}: x_train has shape {data.x_train.shape}, but x_test {data.x_test.shape}"
        )
    if (data.y_train.dtype.kind == "U") != (data.y_test.dtype.kind == "U"):
        raise InvalidInput(f"{path}: y_train and y_test must both be integers, or both strings")
    return data
