"""A folder of photos, with one folder in it for each label."""

import hashlib
import io
import os
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

from PIL import Image
from pillow_heif import register_heif_opener

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.cells import label_of
from sedem_stream.ingest.source import Label, ReadOptions, Source, SourceBatch, listing
from sedem_stream.upright import upright

SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".webp",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".heic",
    ".heif",
}
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF"]
# `train`, `test1`, `seg_train` and `val2017`, but not `trainers`.
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|valid|validation|dev|eval)(?:ing|_?set)?(?![a-z])")
BATCH_PHOTOS, BATCH_BYTES = 64, 8 << 20
# A photo past these, or in another format, is sent as a PNG of this side: no stem works on more.
MOST_PIXELS, MOST_BYTES, SHRUNK_SIDE = 64_000_000, 32 << 20, 1024
# A model remembers 100,000 producers, so only up to here can each photo be one.
MOST_NAMED_SINGLY = 25_000

register_heif_opener()


class Photos(Source):
    id_heading = "path"

    def __init__(self, path: Path, options: ReadOptions) -> None:
        """`path` may also be one photo."""
        self._root, self._note = path, options.note
        self._files = list(self._walk(path, options.needs_labels)) if path.is_dir() else [path]
        self.total = len(self._files)
        folders = {self._folder(file) for file in self._files}
        self.has_labels = bool(folders - {None})
        if options.needs_labels and not self.has_labels:
            raise InvalidInput(f"{path} must hold one folder of photos for each label")
        if not self._files:
            raise InvalidInput(f"{path} holds no photos")
        if options.needs_labels:
            self._require_labels_on_top(sorted(map(str, folders)))

    def batches(self) -> Iterator[SourceBatch]:
        return self._batched(self._files, BATCH_PHOTOS)

    def producer_streams(self) -> Iterator[tuple[str | None, Iterable[SourceBatch]]]:
        """Mixed, so that the stem is fitted on every label.

        Each photo is named by itself, so a folder that has grown teaches only what is new.
        """
        files = sorted(self._files, key=lambda file: hashlib.sha256(self._place(file)).digest())
        size = 1 if len(files) <= MOST_NAMED_SINGLY else BATCH_PHOTOS
        for batch in self._batched(files, size):
            digest = hashlib.sha256()
            for file, data in zip(batch.ids, batch.x, strict=True):
                digest.update(self._place(Path(file)) + b"\0" + data)
            yield f"photo-{digest.hexdigest()}", [batch]

    def _walk(self, folder: Path, needs_labels: bool) -> Iterator[Path]:
        try:
            entries = sorted(folder.iterdir())
        except OSError as error:
            self._note(f"skipped {folder}: {error.strerror}")
            return
        for entry in entries:
            if entry.name.startswith((".", "__MACOSX")):
                self._note(f"skipped {entry}: hidden")
            elif entry.is_dir():
                if entry.resolve() not in (above.resolve() for above in entry.parents):
                    yield from self._walk(entry, needs_labels)
            elif entry.suffix.lower() not in SUFFIXES or not entry.is_file():
                self._note(f"skipped {entry}: not a photo, or not in {listing(FORMATS)}")
            elif needs_labels and folder == self._root:
                self._note(f"skipped {entry}: not in a label's folder")
            else:
                yield entry

    def _require_labels_on_top(self, folders: list[str]) -> None:
        """A label's folder may have subfolders, and a label may be `train`, so it takes both."""
        flat = {file.parent.name for file in self._files if file.parent.parent == self._root}
        nested = [folder for folder in folders if folder not in flat]
        splits = {name: found[1] for name in folders if (found := _SPLIT.search(name.lower()))}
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

    def _batched(self, files: list[Path], most: int) -> Iterator[SourceBatch]:
        batch, size, readable = SourceBatch([], [], [], []), 0, 0
        for file in files:
            try:
                data = _sendable(file)
            except InvalidInput as error:
                self._note(f"skipped {file}: {error}")
                continue
            except Exception as error:  # Pillow reports damaged files with many types of exception.
                cause = getattr(error, "strerror", None) or "not a readable image"
                self._note(f"skipped {file}: {cause}")
                continue
            batch.x.append(data)
            batch.ids.append(str(file))
            batch.places.append(str(file))
            batch.labels.append(self._label(file))
            size, readable = size + len(data), readable + 1
            if len(batch.x) == most or size > BATCH_BYTES:
                yield batch
                batch, size = SourceBatch([], [], [], []), 0
        if batch.x:
            yield batch
        if not readable:
            raise InvalidInput(f"{self._root} has no readable photo")

    def _place(self, file: Path) -> bytes:
        return os.fsencode(file.relative_to(self._root))

    def _folder(self, file: Path) -> str | None:
        parts = file.relative_to(self._root).parts
        return parts[0] if len(parts) > 1 else None

    def _label(self, file: Path) -> Label | None:
        name = os.fsencode(self._folder(file) or "").decode(errors="backslashreplace")
        # macOS stores an accent apart from its letter.
        return label_of(unicodedata.normalize("NFC", name))


def _sendable(file: Path) -> bytes:
    """A JPEG or PNG that is known to decode, so that one bad file cannot fail a whole batch."""
    with warnings.catch_warnings(action="ignore"), Image.open(file, formats=FORMATS) as image:
        if image.mode in ("F", "I"):
            # Pillow would clip them, mostly to all black or all white.
            raise InvalidInput("its pixels have no fixed range; save it with 8 or 16 bits")
        fits = image.width * image.height <= MOST_PIXELS and file.stat().st_size <= MOST_BYTES
        if fits and image.format in ("JPEG", "MPO", "PNG"):
            image.draft(None, (1, 1))
            image.load()
            return file.read_bytes()
        image.draft(None, (SHRUNK_SIDE, SHRUNK_SIDE))
        turned = upright(image)
        if not turned.mode.startswith("I;16"):
            turned = turned.convert("RGBA" if turned.has_transparency_data else "RGB")
            turned.thumbnail((SHRUNK_SIDE, SHRUNK_SIDE))
        turned.save(png := io.BytesIO(), "PNG", compress_level=1)
        return png.getvalue()
