"""The arrays of an `.npz` file, read a batch at a time."""

import math
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sedem_client.targets import Target
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.reruns import release_0_1
from sedem_stream.ingest.reruns.marking import mark_row
from sedem_stream.ingest.source import MarkedRow, Source, SourceBatch, label_of
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import LARGEST_FLOAT32
from sedem_stream.ingest.wording import listing

# Release 0.1.0 knew a file by its batches, so `taught_by_0_1` needs these to stay as they are.
BATCH_ROWS = 256
BATCH_BYTES = 1 << 20

# The names of the inputs' and the labels' arrays, as Keras saves them.
_WHOLE = ("x", "y")
_TRAIN = ("x_train", "y_train")
_TEST = ("x_test", "y_test")


class _OpenArray(NamedTuple):
    """A `.npy` member whose header has been read."""

    file: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran_order: bool


class NpzSource(Source):
    """A NumPy archive. `learn` takes its training part, and the other commands prefer its test."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._path = path
        self._needs_labels = options.needs_labels
        self._x, self._y = self._choose_arrays(options)
        if self._x.lower() != "x":
            options.note(f"{path}: reading {self._x}")
        self.has_labels = self._y is not None

        # The whole file is checked first, so that a faulty one teaches nothing.
        rows, row_bytes = self._check_shapes()
        self._batch_rows = max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes))
        self.total = self._check_values()
        if self.total < rows:
            options.note(f"{path}: left out {rows - self.total:,} of {rows:,} rows, with no label")

    def batches(self) -> Iterator[SourceBatch]:
        label_chunks = self._chunks(self._y) if self._y else repeat(None)
        start = 0
        for x, y in zip(self._chunks(self._x), label_chunks, strict=False):
            batch = self._batch(start, x, y)
            if len(batch):
                yield batch
            start += len(x)

    def marks(self) -> Iterator[MarkedRow]:
        for batch in self.batches():
            x = batch.x.astype("<f8")
            for position, values, label in zip(batch.positions, x, batch.labels, strict=True):
                yield mark_row(position, "", values.tobytes(), label)

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        for batch in self.batches():
            rows = [row for row, position in enumerate(batch.positions) if position in positions]
            if rows:
                yield batch.take(rows)

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        labelled = [position for batch in self.batches() for position in batch.positions]
        arrays = (self._x, self._y)
        return release_0_1.npz_rows(producers, self._path, arrays, self._batch_rows, labelled)

    def _choose_arrays(self, options: ReadOptions) -> tuple[str, str | None]:
        """Return the names of the inputs' array and of the labels' array, if there is one."""
        with self._open_archive() as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
        pairs = [_WHOLE, _TRAIN] if options.purpose == "learn" else [_WHOLE, _TEST, _TRAIN]
        # A label column that the model remembers from a table is no array's name.
        if options.label and options.given("label"):
            pairs = [(x, options.label) for x, _ in pairs]

        for x, y in pairs:
            x_name = columns.find(x, names)
            y_name = columns.find(y, names)
            if x_name is None:
                continue
            if y_name is None and options.needs_labels:
                break
            return x_name, y_name
        wanted = ", or ".join(f"{x} and {y}" for x, y in pairs)
        raise InvalidInput(f"{self._path} needs {wanted}; it has {listing(names)}")

    def _check_shapes(self) -> tuple[int, int]:
        """Check the arrays' headers, and return the number of rows and the bytes in each."""
        with self._open_array(self._x) as x:
            if not 2 <= len(x.shape) <= 4 or 0 in x.shape or x.dtype.kind not in "biuf":
                cause = f"is {x.dtype} of shape {x.shape}, not vectors or images"
                raise self._error(self._x, cause)
        rows = x.shape[0]
        if self._y:
            with self._open_array(self._y) as y:
                if y.shape not in [(rows,), (rows, 1)] or y.dtype.kind not in "biufU":
                    cause = f"is {y.dtype} of shape {y.shape}, not {rows} integers or strings"
                    raise self._error(self._y, cause)
        return rows, math.prod(x.shape[1:]) * x.dtype.itemsize

    def _check_values(self) -> int:
        """Check that the inputs fit float32, and count the rows that will be sent."""
        kept = 0
        for batch in self.batches():
            values = batch.x.reshape(len(batch), -1)
            row_fits = (np.abs(values) <= np.float64(LARGEST_FLOAT32)).all(axis=1)
            if not row_fits.all():
                row = batch.ids[row_fits.argmin()]
                raise self._error(self._x, f"has NaN or a value beyond float32 in row {row}")
            kept += len(batch)
        if not kept:
            raise self._error(self._y, "holds no label")
        return kept

    def _batch(self, start: int, x: NDArray[Any], y: NDArray[Any] | None) -> SourceBatch:
        """Make a batch of the rows from position `start` on, less those that lack a label."""
        labels: list[Target | None] = [None] * len(x)
        if y is not None:
            labels = [label_of(cell) for cell in y.ravel().tolist()]
        kept = [row for row in range(len(x)) if labels[row] is not None or not self._needs_labels]
        positions = [start + row for row in kept]
        return SourceBatch(
            x=x[kept],
            ids=[position + 1 for position in positions],
            labels=[labels[row] for row in kept],
            places=[f"row {position + 1} of {self._path}" for position in positions],
            names=[""] * len(kept),
            positions=positions,
        )

    def _chunks(self, name: str) -> Iterator[NDArray[Any]]:
        with self._open_array(name) as array:
            rows, *row_shape = array.shape
            step = self._batch_rows
            if array.is_fortran_order:
                # Each row is scattered over the whole file.
                values = np.frombuffer(array.file.read(), array.dtype)
                yield from np.split(values.reshape(array.shape, order="F"), range(step, rows, step))
                return
            for start in range(0, rows, step):
                shape = (min(step, rows - start), *row_shape)
                data = array.file.read(math.prod(shape) * array.dtype.itemsize)
                yield np.frombuffer(data, array.dtype).reshape(shape)

    @contextmanager
    def _open_array(self, name: str) -> Iterator[_OpenArray]:
        with self._open_archive() as archive, archive.open(f"{name}.npy") as file:
            is_version_1 = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            shape, is_fortran_order, dtype = read_header(file)
            yield _OpenArray(file, shape, dtype, is_fortran_order)

    @contextmanager
    def _open_archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self._path) as archive:
                yield archive
        except InvalidInput:
            raise
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InvalidInput(f"cannot read {self._path} as a NumPy archive: {error}") from None

    def _error(self, array: str | None, cause: str) -> InvalidInput:
        return InvalidInput(f"{self._path}: {array} {cause}")
