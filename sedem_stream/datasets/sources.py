"""Loads a data set by its name, or from an `.npz` archive or a CSV file."""

import warnings
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_stream.datasets.dataset import Dataset, Labels, Samples
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import ReadOptions, TableSource, table_records
from sedem_stream.ingest.tables.columns import usual_labels

_TORCHVISION_CLASSES = {"mnist": "MNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}
_NAMES = (*_TORCHVISION_CLASSES, "segments")


def load(source: str | Path, label: str | None = None, *, multi_label: bool = False) -> Dataset:
    """Load a data set. If it has no test part, a fixed random fifth is held out.

    `label` and `multi_label` are for a CSV, as in `read_csv`.
    """
    data = load_whole(source, label, multi_label=multi_label)
    return data if len(data.y_test) else data.for_validation()


def load_whole(
    source: str | Path, label: str | None = None, *, multi_label: bool = False
) -> Dataset:
    """Load a data set, and hold nothing out. Its test part is the source's own, or is empty."""
    if source == "segments":
        return _load_segments()
    if isinstance(source, str) and source in _TORCHVISION_CLASSES:
        return _download(source)
    path = Path(source)
    if not path.is_file():
        raise InvalidInput(f"{source} is neither a file nor one of {', '.join(_NAMES)}")
    if path.suffix.lower() == ".npz":
        return _read_archive(path)
    x, y = read_csv(path, label, multi_label=multi_label)
    is_table = x.dtype == float or isinstance(x[0], dict)
    return Dataset.without_test_part(path.stem, x, y, is_table=is_table)


def read_csv(
    path: Path, label: str | None = None, *, multi_label: bool = False
) -> tuple[Samples, Labels]:
    """Read a labelled table in file order. If every cell is a number, the samples are a matrix.

    The `label` column is by default the one that `sedem learn` would take, or else the last. With
    `multi_label`, each of its cells is read as a set of labels.
    """
    options = ReadOptions("learn", label, multi_label=multi_label)
    records = table_records(path, options)
    if label is None:
        _, first_row = next(iter(records), (0, {}))
        if first_row and not usual_labels(first_row):
            options = replace(options, label=list(first_row)[-1])
    table = TableSource(str(path), records, options)
    if table.unlabelled:
        warnings.warn(f"{path}: rows with no label are left out: {table.unlabelled}", stacklevel=2)

    batches = list(table.batches())
    x = _joined_samples([batch.x for batch in batches])
    labels = [each for batch in batches for each in batch.labels]
    if multi_label:
        return x, np.fromiter(labels, object)
    # If one label is a string, NumPy makes strings of them all.
    return x, np.array(labels)


def _joined_samples(parts: list[Any]) -> Samples:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    rows = [row for part in parts for row in part]
    if all(map(_has_only_numbers, rows)):
        return np.array([list(row.values()) for row in rows])
    return np.array(rows, dtype=object)


def _has_only_numbers(row: object) -> bool:
    return isinstance(row, dict) and all(isinstance(cell, float) for cell in row.values())


def _load_segments() -> Dataset:
    """Load UCI Image Segmentation, which river bundles: 2,310 rows of 18 numbers, and 7 labels."""
    from river.datasets import ImageSegments

    rows, labels = zip(*ImageSegments(), strict=True)
    x = np.array([list(row.values()) for row in rows])
    return Dataset.without_test_part("segments", x, np.array(labels), is_table=True)


def _download(name: str) -> Dataset:
    import torch.hub
    import torchvision.datasets

    folder = Path(torch.hub.get_dir()) / "datasets"
    dataset_class = getattr(torchvision.datasets, _TORCHVISION_CLASSES[name])
    try:
        train = dataset_class(folder, train=True, download=True)
        test = dataset_class(folder, train=False, download=True)
    except (OSError, RuntimeError) as error:
        cause = " ".join(str(error).split())
        raise InvalidInput(f"cannot download {name}; give an .npz instead. {cause}") from error
    return Dataset(
        name,
        x_train=np.asarray(train.data),
        y_train=np.asarray(train.targets),
        x_test=np.asarray(test.data),
        y_test=np.asarray(test.targets),
    )


def _read_archive(path: Path) -> Dataset:
    try:
        # `np.load` also takes other formats, which `ZipFile` refuses first.
        with zipfile.ZipFile(path), np.load(path) as archive:
            arrays = dict(archive)
    except (OSError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(f"cannot read {path} as a NumPy archive: {error}") from error

    if "x" in arrays:
        return Dataset.without_test_part(path.stem, *_checked_part(path, arrays, "x", "y"))
    x_train, y_train = _checked_part(path, arrays, "x_train", "y_train")
    if "x_test" not in arrays:
        return Dataset.without_test_part(path.stem, x_train, y_train)
    x_test, y_test = _checked_part(path, arrays, "x_test", "y_test")
    if x_train.shape[1:] != x_test.shape[1:]:
        raise InvalidInput(f"{path}: x_train has shape {x_train.shape}, but x_test {x_test.shape}")
    if (y_train.dtype.kind == "U") != (y_test.dtype.kind == "U"):
        raise InvalidInput(f"{path}: y_train and y_test must both be integers, or both strings")
    return Dataset(path.stem, x_train, y_train, x_test, y_test)


def _checked_part(
    path: Path, arrays: dict[str, NDArray[Any]], x_name: str, y_name: str
) -> tuple[Samples, Labels]:
    if x_name not in arrays or y_name not in arrays:
        raise InvalidInput(f"{path} needs {x_name} and {y_name}; it has {', '.join(arrays)}")
    x = arrays[x_name]
    y = arrays[y_name]
    if x.ndim < 2 or not len(x) or y.shape not in [(len(x),), (len(x), 1)]:
        raise InvalidInput(
            f"{path}: {x_name} has shape {x.shape} and {y_name} {y.shape}; "
            "expected vectors or images, and one label for each"
        )
    if y.dtype.kind not in "iuU":
        raise InvalidInput(f"{path}: {y_name} is {y.dtype}; labels are integers or strings")
    return x, y.ravel()
