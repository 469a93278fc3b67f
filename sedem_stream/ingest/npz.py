"""The arrays of an `.npz` file, read a batch at a time."""

import math
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sedem_client.targets import Target
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.reruns import release_0_1
from sedem_stream.ingest.reruns.marking import marked
from sedem_stream.ingest.source import (
    MarkedRow,
    ReadOptions,
    Source,
    SourceBatch,
    label_of,
    listing,
)
from sedem_stream.ingest.tables.cells import LARGEST
from sedem_stream.ingest.tables.columns import find

BATCH_ROWS, BATCH_BYTES = 256, 1 << 20
TRAIN, TEST, WHOLE = ("x_train", "y_train"), ("x_test", "y_test"), ("x", "y")


class Archive(Source):
    """`learn` takes the training part, and `predict` and `evaluate` the test part."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path, self._needs_labels = path, options.needs_labels
        with self._opened() as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
        parts = [WHOLE, TRAIN] if options.purpose == "learn" else [WHOLE, TEST, TRAIN]
        # A label column that the model remembers from a table is no array's name.
        label = next(iter(options.given("label")), None)
        found = [(x, find(label or y, names)) for n, y in parts if (x := find(n, names))]
        if not found or (options.needs_labels and not found[0][1]):
            wanted = ", or ".join(f"{x} and {label or y}" for x, y in parts)
            raise InvalidInput(f"{path} needs {wanted}; it has {listing(names)}")
        self._x, self._y = found[0]
        if self._x.lower() != "x":
            options.note(f"{path}: reading {self._x}")
        self.has_labels = self._y is not None
        self._check(options)

    def batches(self) -> Iterator[SourceBatch]:
        labels = self._chunks(self._y) if self._y else repeat(None)
        first = 1
        for x, y in zip(self._chunks(self._x), labels, strict=False):
            read: Sequence[Target | None]
            read = [None] * len(x) if y is None else list(map(label_of, y.ravel().tolist()))
            kept = [at for at, y in enumerate(read) if y is not None or not self._needs_labels]
            if ids := [first + at for at in kept]:
                places = [f"row {row} of {self._path}" for row in ids]
                given, positions = [read[at] for at in kept], [row - 1 for row in ids]
                yield SourceBatch(x[kept], ids, given, places, [""] * len(ids), positions)
            first += len(x)

    def marks(self) -> Iterator[MarkedRow]:
        for batch in self.batches():
            x = batch.x.astype("<f8")
            for position, values, label in zip(batch.positions, x, batch.labels, strict=True):
                yield marked(position, "", values.tobytes(), label)

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        for batch in self.batches():
            rows = [row for row, position in enumerate(batch.positions) if position in positions]
            if rows:
                yield batch.take(rows)

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        labelled = [position for batch in self.batches() for position in batch.positions]
        arrays = self._x, self._y
        return release_0_1.archive_rows(producers, self._path, arrays, self._rows, labelled)

    def _check(self, options: ReadOptions) -> None:
        """Read it all once, so that a faulty file teaches nothing."""
        with self._array(self._x) as (_, shape, dtype, _):
            if not 2 <= len(shape) <= 4 or 0 in shape or dtype.kind not in "biuf":
                raise self._error(self._x, f"is {dtype} of shape {shape}, not vectors or images")
            self.total = shape[0]
            row_bytes = math.prod(shape[1:]) * dtype.itemsize
            self._rows = max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes))
        if self._y:
            with self._array(self._y) as (_, shape, dtype, _):
                if shape not in [(self.total,), (self.total, 1)] or dtype.kind not in "biufU":
                    expected = f"{self.total} integers or strings"
                    raise self._error(self._y, f"is {dtype} of shape {shape}, not {expected}")
        kept = 0
        for batch in self.batches():
            finite = (np.abs(batch.x) <= np.float64(LARGEST)).reshape(len(batch.x), -1).all(1)
            if not finite.all():
                row = batch.ids[finite.argmin()]
                raise self._error(self._x, f"has NaN or a value beyond float32 in row {row}")
            kept += len(batch.ids)
        if not kept:
            raise self._error(self._y, "holds no label")
        if missing := self.total - kept:
            options.note(
                f"{self._path}: left out {missing:,} of {self.total:,} rows, with no label"
            )
        self.total = kept

    def _chunks(self, name: str) -> Iterator[NDArray[Any]]:
        with self._array(name) as (file, (total, *row), dtype, by_columns):
            if by_columns:
                # Its rows are scattered over the whole file.
                whole = np.frombuffer(file.read(), dtype).reshape((total, *row), order="F")
                yield from np.split(whole, range(self._rows, total, self._rows))
                return
            for start in range(0, total, self._rows):
                shape = (min(self._rows, total - start), *row)
                data = file.read(math.prod(shape) * dtype.itemsize)
                yield np.frombuffer(data, dtype).reshape(shape)

    @contextmanager
    def _array(self, name: str) -> Iterator[tuple[IO[bytes], tuple[int, ...], np.dtype[Any], bool]]:
        with self._opened() as archive, archive.open(f"{name}.npy") as file:
            is_first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, by_columns, dtype = read_header(file)
            yield file, shape, dtype, by_columns

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InvalidInput:
            raise
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InvalidInput(f"cannot read {self._path} as a NumPy archive: {error}") from None

    def _error(self, array: str | None, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._path}: {array} {cause}")
