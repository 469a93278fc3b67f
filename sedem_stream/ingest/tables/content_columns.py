"""Which of a table's columns hold texts, photos or embeddings, and whether one is the whole input.

A model's columns are read as it learned them, whatever this file holds. A kind is guessed only for
a column that the model has never seen filled.
"""

import re

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.photos import has_photo_suffix
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import CellType, LocatedCell
from sedem_stream.ingest.tables.column_profile import ColumnProfile
from sedem_stream.ingest.tables.date_columns import holds_dates
from sedem_stream.ingest.tables.photo_cells import PhotoCells
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.tables.text_profile import is_phrase
from sedem_stream.ingest.wording import brief, listing

# The kinds of column. The first three are spelled as in `Status.inputs`.
TEXT = "text"
PHOTO = "photo"
EMBEDDING = "embedding"
PLAIN = "plain"
"""Numbers, categories or dates."""
MISSING_PHOTOS = "missing photos"
"""The paths of photos that cannot be found."""

_COLUMN_NAME = re.compile(r"[\w .-]+")
_KIND_IN_WORDS = {TEXT: "text", PHOTO: "photos", EMBEDDING: "embeddings"}
_KIND_BY_OPTION = {"text": TEXT, "photo": PHOTO, "category": PLAIN, "number": PLAIN, "date": PLAIN}
# For a model that takes a single input, and not rows, the kind of column that holds it.
_KIND_BY_MODEL_INPUT = {"text": TEXT, "photo": PHOTO, "image": PHOTO, "vector": EMBEDDING}


class ContentColumns:
    """Chooses each column's kind. Its first values decide, so that a pipe is read one way."""

    def __init__(self, options: ReadOptions, photos: PhotoCells) -> None:
        self._options = options
        self._photos = photos
        self._decided: dict[str, str] = {}
        self._is_first_fit = True
        self.sole_input: str | None = None
        """The column that is sent by itself, and not in rows, if there is one."""

    def fit(self, profile: TableProfile, inputs: list[str]) -> dict[str, str]:
        """Return the kind of each of `inputs` that is to be read."""
        known = self._known_kinds(profile, inputs)
        kinds = self._kinds_of(profile, inputs, known)
        if self._is_first_fit:
            self.sole_input = self._choose_sole_input(profile, kinds, known)
            self._require_photos(profile, [name for name in kinds if kinds[name] == PHOTO])
        self._is_first_fit = False

        note = self._options.note
        sole = self.sole_input
        if sole is not None:
            if others := listing(name for name in kinds if name != sole):
                note(f"{profile.name}: the input is {sole!r}; left out: {others}")
            kinds = {sole: self._decided[sole]}
        for name, kind in kinds.items():
            if kind != PLAIN and not self._options.model_takes:
                note(f"{profile.name}: {name!r} is read as {_KIND_IN_WORDS[kind]}")
        return kinds

    def _kinds_of(
        self, profile: TableProfile, inputs: list[str], known: dict[str, str]
    ) -> dict[str, str]:
        """Give each input its kind, and leave out those whose photos cannot be found."""
        kinds = {}
        for name in inputs:
            kind = self._decided.get(name) or known.get(name) or self._guess(profile, name, inputs)
            if profile.columns[name].filled:
                self._decided[name] = kind
            if kind != MISSING_PHOTOS:
                kinds[name] = kind
            elif len(inputs) > 1:
                self._options.note(f"left out {name!r}: {self._photo_not_found(profile, name)}")
        if not kinds:
            raise self._photo_not_found(profile, inputs[0])
        return kinds

    def _known_kinds(self, profile: TableProfile, inputs: list[str]) -> dict[str, str]:
        """Return the kinds that the user has declared, or else the model has learned."""
        options = self._options
        learned = self._learned_kinds(profile)
        declared = self._declared_kinds(profile, inputs, learned)
        if options.purpose != "learn":
            # Only learning can give a kind to a column that has always been empty.
            empty = (name for name, kind in options.model_inputs.items() if kind == "empty")
            return dict.fromkeys(columns.among(empty, inputs), PLAIN) | learned | declared
        if self._is_first_fit:
            for name in inputs:
                is_plain = learned.get(name) == PLAIN
                if is_plain and self._guess_by_texts(profile.columns[name]) == PHOTO:
                    options.note(
                        f"the model has learned {name!r} as categories; a new one would read photos"
                    )
        return learned | declared

    def _learned_kinds(self, profile: TableProfile) -> dict[str, str]:
        learned = {}
        for model_name in self._options.model_columns:
            name = columns.find(model_name, profile.columns)
            kind = self._options.model_inputs.get(model_name)
            if name is not None and kind != "empty":
                learned[name] = kind if kind in _KIND_IN_WORDS else PLAIN
        return learned

    def _declared_kinds(
        self, profile: TableProfile, inputs: list[str], learned: dict[str, str]
    ) -> dict[str, str]:
        """Return the kinds that the user's flags give. Refuse one that the model cannot take."""
        declared = {}
        for option, kind in _KIND_BY_OPTION.items():
            # A model can turn its categories into texts, but no other kind into another.
            compatible = (TEXT, PLAIN) if kind == TEXT else (kind,)
            for name in columns.named_by(option, profile, self._options):
                if name not in inputs:
                    continue
                if learned.get(name, kind) not in compatible or not self._model_accepts(kind):
                    raise InvalidInput(
                        f"the model has not learned {name!r} as "
                        f"{_KIND_IN_WORDS.get(kind, option)}; teach a new one"
                    )
                declared[name] = kind
        return declared

    def _model_accepts(self, kind: str) -> bool:
        takes = self._options.model_takes
        if takes is None or takes == "rows":
            return True
        return _KIND_BY_MODEL_INPUT.get(takes) == kind or (takes == "vector" and kind == PLAIN)

    def _guess(self, profile: TableProfile, name: str, inputs: list[str]) -> str:
        column = profile.columns[name]
        if column.shapes:
            return EMBEDDING
        if column.counts[CellType.PHOTO]:
            return PHOTO
        is_mixed = name in columns.among(self._options.mixed, profile.columns)
        if is_mixed or self._options.model_takes not in (None, "rows", "text", "photo", "image"):
            return PLAIN
        return self._guess_by_texts(column, is_only_input=len(inputs) == 1)

    def _guess_by_texts(self, column: ColumnProfile, *, is_only_input: bool = False) -> str:
        if column.is_numeric or holds_dates(column):
            return PLAIN
        if column.texts.names_photos and self._photos.folders:
            return PHOTO if any(map(self._photos.find, column.texts.paths)) else MISSING_PHOTOS
        return TEXT if column.texts.is_free_text(is_only_input=is_only_input) else PLAIN

    def _choose_sole_input(
        self, profile: TableProfile, kinds: dict[str, str], known: dict[str, str]
    ) -> str | None:
        """Choose the column to send by itself, if any, and set its kind in `kinds`."""
        takes = self._options.model_takes
        # A row cannot hold an image as nested lists.
        images = [name for name in kinds if _holds_nested_lists(profile.columns[name])]
        if images:
            kind = EMBEDDING
            candidates = images
        elif takes in _KIND_BY_MODEL_INPUT:
            kind = _KIND_BY_MODEL_INPUT[takes]
            declared = [name for name in known if known[name] != PLAIN]
            candidates = declared or [name for name in kinds if kinds[name] == kind]
        elif not takes and len(kinds) == 1 and PLAIN not in kinds.values():
            (kind,) = kinds.values()
            candidates = list(kinds)
        else:
            return None

        if kind == EMBEDDING and not candidates:
            return None
        if kind == EMBEDDING and len(candidates) > 1:
            raise InvalidInput(
                f"{profile.name} has lists in {listing(candidates)}; --ignore all but one"
            )
        sole = _single_candidate(profile, kind, candidates or list(kinds))
        is_named_for_its_kind = sole == kind
        if len(profile.columns) == 1 and not (known or is_named_for_its_kind or kind == EMBEDDING):
            self._check_header(profile, sole, kind)
        self._decided[sole] = kind
        kinds[sole] = kind
        return sole

    def _check_header(self, profile: TableProfile, name: str, kind: str) -> None:
        """Refuse a bare list of texts or paths, whose first would be lost as the header."""
        if has_photo_suffix(name) or is_phrase(name) or not _COLUMN_NAME.fullmatch(name):
            raise InvalidInput(
                f"{profile.name}: {brief(name)} is no column's name, so a header seems to be "
                f"missing; start with one, or give --{kind} with it"
            )
        self._options.note(f"{profile.name}: {name!r} is taken as the header")

    def _require_photos(self, profile: TableProfile, names: list[str]) -> None:
        """Refuse a column in which no photo can be found. One file that is gone is only a gap."""
        for name in names:
            column = profile.columns[name]
            cells = [example.cell for example in _filled_examples(column)]
            if cells and not any(map(self._photos.find, [*cells, *column.texts.paths])):
                raise self._photo_not_found(profile, name)

    def _photo_not_found(self, profile: TableProfile, name: str) -> InvalidInput:
        line, cell = _filled_examples(profile.columns[name])[0]
        if not self._photos.folders:
            advice = "only the command opens the files that a table names"
        elif "://" in str(cell):
            advice = "download the photos, and give their paths"
        else:
            advice = "paths start at the table's folder, or else at the working directory"
        return profile.error_at(line, f"there is no photo at {brief(cell)}; {advice}")


def _holds_nested_lists(column: ColumnProfile) -> bool:
    return any(len(shape) > 1 for shape in column.shapes)


def _filled_examples(column: ColumnProfile) -> list[LocatedCell]:
    return [first for each, first in column.first_seen.items() if each is not CellType.MISSING]


def _single_candidate(profile: TableProfile, kind: str, names: list[str]) -> str:
    """Return the column that is called `text` or `photo`, or else the only one."""
    names = columns.among([kind], names) or names
    if len(names) > 1:
        raise InvalidInput(
            f"the model takes one {kind} for each sample; "
            f"give --{kind} with one of these columns of {profile.name}: {listing(names)}"
        )
    return names[0]
