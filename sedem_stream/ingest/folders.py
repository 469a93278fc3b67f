"""A folder of photos or of text files, with one folder in it for each label."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sedem_client.targets import Label
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import photos, texts
from sedem_stream.ingest.content_ids import content_id
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.reruns import release_0_1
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
from sedem_stream.ingest.wording import listing

# A folder holds texts only if it has more than this many for each photo. A photo often has its
# caption and its bounding boxes beside it, each in a text file.
MOST_TEXTS_PER_PHOTO = 3
# This matches `train`, `test1`, `seg_train` and `val2017`, but not `trainers`.
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|valid|validation|dev|eval)(?:ing|_?set)?(?![a-z])")


@dataclass(frozen=True)
class FileKind:
    """How photos, or texts, are recognised and read."""

    name: str
    formats: list[str]
    matches: Callable[[Path], bool]
    read: Callable[[Path], bytes | str]


PHOTOS = FileKind("photo", photos.FORMATS, photos.has_photo_suffix, photos.read_photo)
TEXTS = FileKind("text", texts.SUFFIXES, texts.may_be_text_file, texts.read_text)


class FolderSource(Source):
    """The files under a folder, or a single file. Each is one sample, whose id is its SHA-256."""

    id_heading = "path"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self._root = path
        self._options = options
        self._note = options.note
        found = list(self._walk(path)) if path.is_dir() else [path]
        self._kind = _kind_of(found, options)
        self._files = list(filter(self._is_wanted, found))
        self.total = len(self._files)
        folders = {self._top_folder(file) for file in self._files}
        self.has_labels = bool(folders - {None})
        if options.needs_labels and not self.has_labels:
            wanted = f"{self._kind.name}s" if options.model_takes else "photos or text files"
            raise InvalidInput(f"{path} must hold one folder of {wanted} for each label")
        if not self._files:
            raise InvalidInput(f"{path} holds no {self._kind.name}s")
        if options.needs_labels:
            self._require_labels_on_top(sorted(map(str, folders)))
        if self._kind is TEXTS:
            self._note(f"{path}: each file is read as one text")

    def batches(self) -> Iterator[SourceBatch]:
        return in_batches(self._samples(range(len(self._files))), BATCH_FILES)

    def marks(self) -> Iterator[MarkedRow]:
        originals: dict[str, Path] = {}
        for position in self._shuffled(range(len(self._files))):
            file = self._files[position]
            try:
                name = content_id(file)
            except OSError as error:
                self._note(f"skipped {file}: {error.strerror}")
                continue
            # Copies have one id, so under two labels each would undo the other.
            if originals.setdefault(name, file) == file:
                yield mark_row(position, name, name.encode(), self._label(file))
            else:
                self._note(f"skipped {file}: a copy of {originals[name]}")
        self.total = len(originals)
        if not originals:
            raise self._unreadable()

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        return in_batches(self._samples(self._shuffled(positions)), BATCH_FILES)

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        if not among:
            return
        for sample in self._samples(among):
            path = self._relative_path(self._files[sample.position])
            if release_0_1.has_file(producers, self._kind.name, path, sample.x):
                yield sample.position

    def _shuffled(self, positions: Iterable[int]) -> list[int]:
        """Order the files by a hash of their paths, so that the stem is fitted on every label."""

        def path_hash(position: int) -> bytes:
            return hashlib.sha256(self._relative_path(self._files[position])).digest()

        return sorted(positions, key=path_hash)

    def _walk(self, folder: Path) -> Iterator[Path]:
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            self._note(f"skipped {folder}: {error.strerror}")
            return
        for entry in entries:
            if entry.name.startswith((".", "__MACOSX")):
                self._note(f"skipped {entry}: hidden")
            elif not entry.is_dir():
                yield entry
            elif not _links_to_ancestor(entry):
                yield from self._walk(entry)

    def _is_wanted(self, file: Path) -> bool:
        kind = self._kind
        if not (kind.matches(file) and file.is_file()):
            self._note(f"skipped {file}: not a {kind.name}, or not in {listing(kind.formats)}")
            return False
        if self._options.needs_labels and file.parent == self._root:
            self._note(f"skipped {file}: not in a label's folder")
            return False
        return True

    def _require_labels_on_top(self, folders: list[str]) -> None:
        """Refuse a folder whose top folders are a data set's splits, or one wrapper.

        A label's folder may have subfolders, and a label may be called `train`. So neither sign
        is enough alone.
        """
        with_files = {file.parent.name for file in self._files if file.parent.parent == self._root}
        nested = [folder for folder in folders if folder not in with_files]
        splits = {name: split_in(name) for name in folders if split_in(name)}
        split_names = set(splits.values())
        has_nested_split = any(name in splits for name in nested)
        are_all_splits = "train" in split_names and len(splits) == len(folders)
        holds_splits = len(split_names) > 1 and (has_nested_split or are_all_splits)
        is_wrapper = len(folders) == len(nested) == 1
        if holds_splits or is_wrapper:
            best = max(nested, key=lambda name: splits.get(name) == "train", default=None)
            example = f", such as {self._root / best}" if best else ""
            raise InvalidInput(
                f"the labels would be {listing(folders)}; "
                f"give a folder that holds one folder for each label{example}"
            )
        if nested:
            self._note(f"only the top folders are labels, not those within {listing(nested)}")

    def _samples(self, positions: Collection[int]) -> Iterator[SourceSample]:
        is_any_readable = False
        for position in positions:
            file = self._files[position]
            try:
                x = self._kind.read(file)
            except InvalidInput as error:
                self._note(f"skipped {file}: {error}")
                continue
            is_any_readable = True
            name = content_id(file) if self._options.needs_names else ""
            yield SourceSample(
                x,
                id=str(file),
                label=self._label(file),
                place=str(file),
                name=name,
                position=position,
            )
        if not is_any_readable and len(positions) == self.total:
            raise self._unreadable()

    def _unreadable(self) -> InvalidInput:
        return InvalidInput(f"{self._root} has no readable {self._kind.name}")

    def _relative_path(self, file: Path) -> bytes:
        return os.fsencode(file.relative_to(self._root))

    def _top_folder(self, file: Path) -> str | None:
        parts = file.relative_to(self._root).parts
        return parts[0] if len(parts) > 1 else None

    def _label(self, file: Path) -> Label | None:
        name = os.fsencode(self._top_folder(file) or "").decode(errors="backslashreplace")
        # macOS stores an accent apart from its letter.
        return label_of(unicodedata.normalize("NFC", name))


def split_in(name: str) -> str | None:
    """Return the `train` or `test` that a file's or a folder's name has, if any."""
    found = _SPLIT.search(name.lower())
    return found[1] if found else None


def _links_to_ancestor(folder: Path) -> bool:
    return folder.resolve() in (parent.resolve() for parent in folder.parents)


def _kind_of(files: list[Path], options: ReadOptions) -> FileKind:
    """Choose the kind that the model takes or, for a new model, the kind that the files are."""
    learned = set(options.model_inputs.values())
    if learned:
        return TEXTS if "text" in learned and "photo" not in learned else PHOTOS
    photo_count = sum(map(PHOTOS.matches, files))
    text_count = sum(map(TEXTS.matches, files))
    return TEXTS if text_count > MOST_TEXTS_PER_PHOTO * photo_count else PHOTOS
