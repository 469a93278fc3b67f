"""Which of a table's columns hold texts, photos or embeddings, and whether one is the whole input.

A model's columns are read as it learned them, whatever this file holds. Only of a column that it
has not seen filled is anything guessed.
"""

import re

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.photos import has_photo_suffix
from sedem_stream.ingest.source import ReadOptions, listing
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import CellType
from sedem_stream.ingest.tables.date_columns import holds_dates
from sedem_stream.ingest.tables.photo_cells import PhotoCells
from sedem_stream.ingest.tables.profile import ColumnProfile, TableProfile, brief
from sedem_stream.ingest.tables.text_columns import is_phrase

TEXT, PHOTO, EMBEDDING = "text", "photo", "embedding"
PLAIN = "plain"
"""Numbers, categories or dates."""
ABSENT = "absent"
"""The names of photos that cannot be found."""

_NAME = re.compile(r"[\w .-]+")
_SAID = {TEXT: "text", PHOTO: "photos", EMBEDDING: "embeddings"}
_KINDS_BY_OPTION = {"text": TEXT, "photo": PHOTO, "category": PLAIN, "number": PLAIN, "date": PLAIN}
_SOLE_KINDS = {"text": TEXT, "photo": PHOTO, "image": PHOTO, "vector": EMBEDDING}


class ContentColumns:
    """A column's first values settle its kind, so that a pipe is read one way throughout."""

    def __init__(self, options: ReadOptions, photos: PhotoCells) -> None:
        self._options, self._photos = options, photos
        self._kinds: dict[str, str] = {}
        self._is_first_fit = True
        self.sole: str | None = None
        """The column that is sent by itself, and not in rows."""

    def fit(self, profile: TableProfile, inputs: list[str]) -> dict[str, str]:
        """The kind of each of `inputs` that is to be read."""
        given, kinds = self._given(profile, inputs), {}
        for name in inputs:
            kind = self._kinds.get(name) or given.get(name) or self._kind(profile, name, inputs)
            if profile.columns[name].present:
                self._kinds[name] = kind
            if kind != ABSENT:
                kinds[name] = kind
            elif len(inputs) == 1:
                raise self._not_found(profile, name)
            else:
                self._options.note(f"left out {name!r}: {self._not_found(profile, name)}")
        if not kinds:
            raise self._not_found(profile, inputs[0])
        if self._is_first_fit:
            self.sole = self._choose_sole(profile, kinds, given)
            self._require_photos(profile, [name for name in kinds if kinds[name] == PHOTO])
        self._is_first_fit = False
        if self.sole is not None:
            if others := listing(name for name in kinds if name != self.sole):
                self._options.note(
                    f"{profile.name}: the input is {self.sole!r}; left out: {others}"
                )
            kinds = {self.sole: self._kinds[self.sole]}
        for name, kind in kinds.items():
            if kind != PLAIN and not self._options.model_takes:
                self._options.note(f"{profile.name}: {name!r} is read as {_SAID[kind]}")
        return kinds

    def _given(self, profile: TableProfile, inputs: list[str]) -> dict[str, str]:
        """By the user, or else by the model."""
        options = self._options
        learned = {
            found: kind if (kind := options.model_inputs.get(name)) in _SAID else PLAIN
            for name in options.model_columns
            if (found := columns.find(name, profile.columns)) is not None
            and options.model_inputs.get(name) != "empty"
        }
        given: dict[str, str] = {}
        for option, kind in _KINDS_BY_OPTION.items():
            for name in columns.told(option, profile, options):
                if name not in inputs:
                    continue
                given[name] = kind
                # A model takes categories up as texts, but nothing else as another kind.
                fitting = (kind, PLAIN) if kind == TEXT else (kind,)
                if learned.get(name, kind) not in fitting or self._is_excluded(kind):
                    raise InvalidInput(
                        f"the model has not learned {name!r} as {_SAID.get(kind, option)}; "
                        "teach a new one"
                    )
        for name in inputs if self._is_first_fit and options.purpose == "learn" else ():
            kind = self._guess(profile.columns[name], is_alone=False)
            if learned.get(name) == PLAIN and kind == PHOTO:
                options.note(
                    f"the model has learned {name!r} as categories; a new one would read photos"
                )
        if options.purpose == "learn":
            return learned | given
        # Only learning can give an empty column a kind.
        empty = (name for name, kind in options.model_inputs.items() if kind == "empty")
        return dict.fromkeys(columns.among(empty, inputs), PLAIN) | learned | given

    def _is_excluded(self, kind: str) -> bool:
        takes = self._options.model_takes
        if kind == PLAIN and takes == "vector":
            return False
        return takes not in (None, "rows") and _SOLE_KINDS.get(str(takes)) != kind

    def _kind(self, profile: TableProfile, name: str, inputs: list[str]) -> str:
        column = profile.columns[name]
        if column.shapes:
            return EMBEDDING
        if column.counts[CellType.PHOTO]:
            return PHOTO
        is_mixed = name in columns.among(self._options.mixed, profile.columns)
        if is_mixed or self._options.model_takes not in (None, "rows", "text", "photo", "image"):
            return PLAIN
        return self._guess(column, is_alone=len(inputs) == 1)

    def _guess(self, column: ColumnProfile, *, is_alone: bool) -> str:
        if column.is_numeric or holds_dates(column):
            return PLAIN
        if column.texts.names_photos and self._photos.folders:
            return PHOTO if any(map(self._photos.find, column.texts.paths)) else ABSENT
        return TEXT if column.texts.is_free_text(is_alone=is_alone) else PLAIN

    def _choose_sole(
        self, profile: TableProfile, kinds: dict[str, str], given: dict[str, str]
    ) -> str | None:
        takes = self._options.model_takes
        # A row cannot hold an image as nested lists.
        if nested := [n for n in kinds if any(len(s) > 1 for s in profile.columns[n].shapes)]:
            wanted, fitting = EMBEDDING, nested
        elif takes in _SOLE_KINDS:
            wanted = _SOLE_KINDS[takes]
            told = [name for name in given if given[name] != PLAIN]
            fitting = told or [name for name in kinds if kinds[name] == wanted]
        else:
            (name, wanted), *others = kinds.items()
            if takes or others or wanted == PLAIN:
                return None
            fitting = [name]
        if wanted == EMBEDDING and len(fitting) > 1:
            raise InvalidInput(
                f"{profile.name} has lists in {listing(fitting)}; --ignore all but one"
            )
        if wanted == EMBEDDING and not fitting:
            return None
        sole = _only(profile, wanted, fitting or list(kinds))
        if len(profile.columns) == 1 and wanted not in (sole, EMBEDDING) and not given:
            self._check_header(profile, sole, wanted)
        self._kinds[sole] = kinds[sole] = wanted
        return sole

    def _check_header(self, profile: TableProfile, name: str, kind: str) -> None:
        """A bare list of texts or paths would lose its first one, and a title would add one."""
        if has_photo_suffix(name) or is_phrase(name) or not _NAME.fullmatch(name):
            raise InvalidInput(
                f"{profile.name}: {brief(name)} is no column's name, so a header seems to be "
                f"missing; start with one, or give --{kind} with it"
            )
        self._options.note(f"{profile.name}: {name!r} is taken as the header")

    def _require_photos(self, profile: TableProfile, names: list[str]) -> None:
        """One file that is gone is a gap. If all are, the paths start elsewhere."""
        for name in names:
            column = profile.columns[name]
            cells = [cell for t, (_, cell) in column.first_seen.items() if t != CellType.MISSING]
            if cells and not any(map(self._photos.find, [*cells, *column.texts.paths])):
                raise self._not_found(profile, name)

    def _not_found(self, profile: TableProfile, name: str) -> InvalidInput:
        seen = profile.columns[name].first_seen
        line, cell = next(first for each, first in seen.items() if each != CellType.MISSING)
        advice = "paths start at the table's folder, or else at the working directory"
        if "://" in str(cell):
            advice = "download the photos, and give their paths"
        if not self._photos.folders:
            advice = "only the command opens the files that a table names"
        return profile.error_at(line, f"there is no photo at {brief(cell)}; {advice}")


def _only(profile: TableProfile, kind: str, names: list[str]) -> str:
    if len(names := columns.among([kind], names) or names) > 1:
        raise InvalidInput(
            f"the model takes one {kind} for each sample; "
            f"give --{kind} with one of these columns of {profile.name}: {listing(names)}"
        )
    return names[0]
