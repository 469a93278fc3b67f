"""A folder of photos or of text files, with one folder in it for each label."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import photos, texts
from sedem_stream.ingest.content_ids import content_id
from sedem_stream.ingest.reruns import release_0_1
from sedem_stream.ingest.reruns.marking import marked
from sedem_stream.ingest.source import (
    BATCH_PHOTOS,
    Label,
    MarkedRow,
    ReadOptions,
    Source,
    SourceBatch,
    SourceSample,
    in_batches,
    label_of,
    listing,
)

# `train`, `test1`, `seg_train` and `val2017`, but not `trainers`.
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|valid|validation|dev|eval)(?:ing|_?set)?(?![a-z])")


@dataclass(frozen=True)
class FileKind:
    name: str
    formats: list[str]
    matches: Callable[[Path], bool]
    read: Callable[[Path], bytes | str]


PHOTOS = FileKind("photo", photos.FORMATS, photos.has_photo_suffix, photos.read_photo)
TEXTS = FileKind("text", texts.SUFFIXES, texts.may_be_text_file, texts.read_text)


class Folder(Source):
    id_heading = "path"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        """`path` may also be one file."""
        self._root, self._options, self._note = path, options, options.note
        found = list(self._walk(path)) if path.is_dir() else [path]
        self._kind = _kind_of(found, options)
        self._files = list(filter(self._is_wanted, found))
        self.total = len(self._files)
        folders = {self._folder(file) for file in self._files}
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
        return in_batches(self._samples(range(len(self._files))), BATCH_PHOTOS)

    def marks(self) -> Iterator[MarkedRow]:
        originals: dict[str, Path] = {}
        for position in self._mixed(range(len(self._files))):
            file = self._files[position]
            try:
                name = content_id(file)
            except OSError as error:
                self._note(f"skipped {file}: {error.strerror}")
                continue
            # Copies have one id, so under two labels each would undo the other.
            if originals.setdefault(name, file) == file:
                yield marked(position, name, name.encode(), self._label(file))
            else:
                self._note(f"skipped {file}: a copy of {originals[name]}")
        self.total = len(originals)
        if not originals:
            raise self._unreadable()

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        return in_batches(self._samples(self._mixed(positions)), BATCH_PHOTOS)

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        for sample in self._samples(among) if among else ():
            place = self._place(self._files[sample.position])
            if release_0_1.has_file(producers, self._kind.name, place, sample.x):
                yield sample.position

    def _mixed(self, positions: Iterable[int]) -> list[int]:
        """Shuffle the files, so that the stem is fitted on every label."""
        files = self._files
        return sorted(positions, key=lambda at: hashlib.sha256(self._place(files[at])).digest())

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
            elif entry.resolve() not in (above.resolve() for above in entry.parents):
                yield from self._walk(entry)

    def _is_wanted(self, file: Path) -> bool:
        kind = self._kind
        if not (kind.matches(file) and file.is_file()):
            self._note(f"skipped {file}: not a {kind.name}, or not in {listing(kind.formats)}")
        elif self._options.needs_labels and file.parent == self._root:
            self._note(f"skipped {file}: not in a label's folder")
        else:
            return True
        return False

    def _require_labels_on_top(self, folders: list[str]) -> None:
        """A label's folder may have subfolders, and a label may be `train`, so it takes both."""
        flat = {file.parent.name for file in self._files if file.parent.parent == self._root}
        nested = [folder for folder in folders if folder not in flat]
        splits = {name: split_in(name) for name in folders if split_in(name)}
        kinds = set(splits.values())
        is_split = len(kinds) > 1 and (
            any(name in splits for name in nested)
            or ("train" in kinds and len(splits) == len(folders))
        )
        if is_split or len(folders) == len(nested) == 1:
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
            yield SourceSample(x, str(file), self._label(file), str(file), name, position)
        if not is_any_readable and len(positions) == self.total:
            raise self._unreadable()

    def _unreadable(self) -> InvalidInput:
        return InvalidInput(f"{self._root} has no readable {self._kind.name}")

    def _place(self, file: Path) -> bytes:
        return os.fsencode(file.relative_to(self._root))

    def _folder(self, file: Path) -> str | None:
        parts = file.relative_to(self._root).parts
        return parts[0] if len(parts) > 1 else None

    def _label(self, file: Path) -> Label | None:
        name = os.fsencode(self._folder(file) or "").decode(errors="backslashreplace")
        # macOS stores an accent apart from its letter.
        return label_of(unicodedata.normalize("NFC", name))


def split_in(name: str) -> str | None:
    """Return the `train` or `test` that a file's or a folder's name has, if any."""
    found = _SPLIT.search(name.lower())
    return found[1] if found else None


def _kind_of(files: list[Path], options: ReadOptions) -> FileKind:
    if kinds := set(options.model_inputs.values()):
        return TEXTS if "text" in kinds and "photo" not in kinds else PHOTOS
    # Photos often have a caption and their boxes beside them, each in a text file.
    count = sum(map(PHOTOS.matches, files))
    return TEXTS if sum(map(TEXTS.matches, files)) > 3 * count else PHOTOS
