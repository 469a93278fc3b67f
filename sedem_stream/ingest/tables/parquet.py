"""A Parquet file, or a folder of them as Spark, Hive, Arrow and pandas write a large table."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from sedem_stream.errors import InvalidInput
from sedem_stream.extras import require_extra
from sedem_stream.ingest.folders import split_in
from sedem_stream.ingest.formats import PARQUET_SUFFIXES
from sedem_stream.ingest.source import BATCH_ROWS
from sedem_stream.ingest.tables.cells import Record
from sedem_stream.ingest.tables.header import clean_name, numbered_apart
from sedem_stream.ingest.wording import listing

# Without a buffer, Arrow reads each column of a row group whole, which is often the whole file.
BUFFER_BYTES = 1 << 16
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Parquet:
    row_noun = "row"

    def __init__(self, path: Path) -> None:
        require_extra("parquet", "Parquet")
        self._path = path
        self._files = [path]
        if path.is_dir():
            self._files = parquet_files_in(path)
            _require_one_table(path, self._files)

    def __iter__(self) -> Iterator[Record]:
        rows = (row for file in self._files for row in self._rows_of(file))
        return enumerate(rows, 1)

    def _rows_of(self, file: Path) -> Iterator[dict[str, Any]]:
        import pyarrow
        import pyarrow.parquet

        partition = _partition_of(file.relative_to(self._path))
        try:
            with pyarrow.parquet.ParquetFile(
                file, buffer_size=BUFFER_BYTES, pre_buffer=False
            ) as table:
                names = numbered_apart(list(map(clean_name, table.schema_arrow.names)))
                added = {name: cell for name, cell in partition.items() if name not in names}
                for batch in table.iter_batches(BATCH_ROWS):
                    for row in batch.rename_columns(names).to_pylist():
                        yield row | added
        except (pyarrow.ArrowException, OverflowError, UnicodeError) as error:
            raise InvalidInput(f"cannot read {file} as Parquet: {error}") from None


def parquet_files_in(folder: Path) -> list[Path]:
    """Return a folder's Parquet files, or none if most of its files are of other kinds."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if "=" in name or not _is_bookkeeping(name)]
        files += [Path(parent, name) for name in names if not _is_bookkeeping(name)]
    parts = sorted(file for file in files if file.suffix.lower() in PARQUET_SUFFIXES)
    return parts if 2 * len(parts) >= len(files) else []


def _is_bookkeeping(name: str) -> bool:
    """Say whether a name is that of a writer's own file, such as `_SUCCESS` or a checksum."""
    return name.startswith(("_", "."))


def _partition_of(relative_path: Path) -> dict[str, str | None]:
    """Return the cells that folders such as `year=2024` stand for. Arrow would make 7 of `007`."""
    cells: dict[str, str | None] = {}
    for folder in relative_path.parent.parts:
        name, is_partition, value = folder.partition("=")
        if is_partition:
            cells[clean_name(unquote(name))] = None if value == _NULL_PARTITION else unquote(value)
    return cells


def _require_one_table(folder: Path, files: list[Path]) -> None:
    if (folder / "_delta_log").is_dir():
        raise InvalidInput(
            f"{folder} is a Delta table, whose files include deleted rows; export it as Parquet"
        )
    splits = {_split_of(file.relative_to(folder)) for file in files} - {None}
    if len(splits) > 1:
        raise InvalidInput(
            f"{folder} holds the splits {listing(sorted(map(str, splits)))}; "
            "give the file or the folder of one"
        )


def _split_of(relative_path: Path) -> str | None:
    """Return the split that a path names. `split=train` names one, but `label=train` does not."""
    names = [name for name in relative_path.parts if "=" not in name or name.startswith("split=")]
    return split_in("/".join(names))
