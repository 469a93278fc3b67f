"""Files that were sent to a daemon. They are read from memory, and no path in them is opened."""

import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from sedem_client.targets import Label
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest import photos
from sedem_stream.ingest.compression import OPENERS
from sedem_stream.ingest.content_ids import content_id
from sedem_stream.ingest.formats import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, refuse_unsupported
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.reruns.marking import mark_row
from sedem_stream.ingest.source import (
    BATCH_FILES,
    MarkedRow,
    Source,
    SourceBatch,
    SourceSample,
    in_batches,
    label_of,
)
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.records import Records, records_in
from sedem_stream.ingest.tables.workbooks import Workbook
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.reading.images import open_image

# Nothing in these files tells how much memory they take to read, so only the command reads them.
_COMMAND_ONLY_SUFFIXES = (*PARQUET_SUFFIXES, ".npz", *OPENERS)
# A daemon decodes no other format, whoever sends it.
_PHOTO_FORMATS = ["JPEG", "PNG"]


class SentFile(NamedTuple):
    name: str
    """The name that the sender gave. It is never opened as a path."""
    data: bytes


def sent_records(file: SentFile, options: ReadOptions, most_bytes: int) -> Records:
    """Open a table. A workbook may unpack to `most_bytes`."""
    suffix = PurePosixPath(file.name).suffix.lower()
    if suffix in _COMMAND_ONLY_SUFFIXES:
        raise InvalidInput(
            f"{file.name} cannot be uploaded; save it as CSV or .xlsx, or give it to `sedem learn`"
        )
    refuse_unsupported(file.name, suffix)
    if suffix not in WORKBOOK_SUFFIXES:
        return records_in(Lines(file.name, file.data), options)
    if _unpacked_size(file.data) > most_bytes:
        raise LimitExceeded(
            f"{file.name} unpacks to more than the limit of {most_bytes >> 20} MiB; "
            "save it as CSV, or give it to `sedem learn`"
        )
    return Workbook(file.name, file.data, options.note)


def _unpacked_size(data: bytes) -> int:
    """Return the size that an archive declares, past which zipfile unpacks nothing."""
    # The workbook's reader says what is wrong with a damaged one.
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as archive:
        return sum(member.file_size for member in archive.infolist())
    return 0


class SentPhotos(Source):
    """Uploaded photos, with the ids and the marks that they would have in a folder."""

    id_heading = "file"

    def __init__(
        self, files: Sequence[SentFile], labels: Sequence[Label], options: ReadOptions
    ) -> None:
        self._files = files
        self._note = options.note
        self._labels: list[Label | None] = list(map(label_of, labels)) or [None] * len(files)
        self.total = len(files)
        self.has_labels = bool(labels)
        if len(self._labels) != len(files):
            raise InvalidInput(f"there are {len(files)} photos but {len(labels)} labels")
        if options.needs_labels and None in self._labels:
            raise InvalidInput(f"{files[self._labels.index(None)].name} has no label")

    def batches(self) -> Iterator[SourceBatch]:
        return self.batches_at(range(len(self._files)))

    def marks(self) -> Iterator[MarkedRow]:
        originals: dict[str, SentFile] = {}
        for position, file in enumerate(self._files):
            name = content_id(file.data)
            # Copies have one id, so under two labels each would undo the other.
            if originals.setdefault(name, file) is file:
                yield mark_row(position, name, name.encode(), self._labels[position])
            else:
                self._note(f"skipped {file.name}: a copy of {originals[name].name}")
        self.total = len(originals)

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        return in_batches(self._samples(positions), BATCH_FILES)

    def _samples(self, positions: Collection[int]) -> Iterator[SourceSample]:
        causes = []
        for position in positions:
            stop_if_abandoned()
            name, data = self._files[position]
            try:
                x = _read_photo(data)
            except InvalidInput as error:
                causes.append(f"{name}: {error}")
                self._note(f"skipped {causes[-1]}")
                continue
            yield SourceSample(
                x,
                id=name,
                label=self._labels[position],
                place=name,
                name=content_id(data),
                position=position,
            )
        if len(causes) == self.total:
            raise InvalidInput(f"no photo can be read; {causes[0]}")


def _read_photo(data: bytes) -> bytes:
    try:
        image = open_image(io.BytesIO(data), _PHOTO_FORMATS)
    except Exception:  # Pillow reports damaged files with many types of exception.
        raise InvalidInput("not a readable JPEG or PNG file") from None
    if image.width * image.height > photos.MOST_PIXELS:
        raise InvalidInput(f"it has more than the limit of {photos.MOST_PIXELS:,} pixels")
    return photos.read_photo(data)
