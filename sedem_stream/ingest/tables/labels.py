"""A table's labels. A missing one is no class, and neither are several in one cell."""

import ast
import re
import unicodedata
from functools import lru_cache
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import Label, ReadOptions, label_of
from sedem_stream.ingest.tables.cells import WORDY, CellType, Quoted, type_of
from sedem_stream.ingest.tables.profile import TableProfile, brief
from sedem_stream.notation.spellings import LabelSpellings, is_digits

# doccano joins a row's labels with the first of these, and spreadsheets' users with the others.
_JOINER = re.compile(r"\s*[#|;,]\s*")
# `['billing']` as pandas and R's users save a list, or Label Studio's `{"choices": ["billing"]}`.
_SAVED_LIST = re.compile(r"""(?:\{\s*"choices":\s*)?(\[\s*(?:['"].*['"]\s*|\d+\s*)?\])\}?""")
# Far more than a model takes. Past it, a faulty column of labels costs no more memory.
MOST_LABELS_KEPT = 1 << 16
CACHED_CELLS = 4096


class LabelReader:
    """Gives a cell's label the model's spelling, or else that in which it first came."""

    def __init__(self, options: ReadOptions, *, is_combined: bool = False) -> None:
        """With `is_combined`, several labels in a cell are one, in whatever order they come."""
        self._options = options
        self._is_combined = is_combined
        known = sorted(options.model_labels)
        self._spellings = LabelSpellings(label_of(label) or label for label in known)
        self._combinations = {frozenset(_parts(label)): label for label in known}
        self._singles = set(known)
        self._joined: dict[str, Any] = {}
        """The labels that may be several, each with the place where it first came."""

    def read(self, cell: Any) -> Label | None:
        """Refuse a cell that certainly holds several labels."""
        label = self._one_of(cell)
        if label is None or str(label) in self._options.model_labels:
            return label
        if isinstance(label, str):
            label = unicodedata.normalize("NFC", label)
            if self._is_combined and len(_parts(label)) > 1:
                label = self._combinations.setdefault(frozenset(_parts(label)), label)
        first = self._spellings.first(label)
        if first != label and isinstance(label, str) and len(self._singles) < MOST_LABELS_KEPT:
            self._options.note(f"the label {label!r} is taken as {first!r}")
        return first

    def read_alone(self, cell: Any) -> Label | None:
        """For a stream that goes on after a refusal: judge a label by the earlier single ones."""
        label = self.read(cell)
        if label is not None:
            self.add(label)
            is_several = self.find_several() is not None
            self._joined.clear()
            if is_several:
                raise several_labels(label)
        return label

    def add(self, label: Label, place: Any = None) -> None:
        """Note a label that was read, for `find_several`."""
        text = str(label)
        if text in self._singles or len(self._singles) + len(self._joined) > MOST_LABELS_KEPT:
            return
        if self._is_combined or len(_parts(text)) < 2:
            self._singles.add(text)
        else:
            self._joined.setdefault(text, place)

    def find_several(self) -> tuple[Any, str] | None:
        """Return the first place and label that joins other labels, or comes in two orders."""
        orders: dict[frozenset[str], list[str]] = {}
        for label, place in self._joined.items():
            parts = _parts(label)
            is_reordered = orders.setdefault(frozenset(parts), parts) != parts
            # Commas also come in names, such as `Smith, John`, so they take more evidence.
            enough = any if "#" in label and not is_digits(parts[-1]) else all
            if is_reordered or enough(part in self._singles for part in parts):
                return place, label
            if "#" in label:
                self._options.note("a label with '#' in it is taken as one label")
        return None

    def _one_of(self, cell: Any) -> Label | None:
        if isinstance(cell, str) and cell.strip() not in self._options.model_labels:
            cell = _unsaved(cell)
        if isinstance(cell, dict) and cell.keys() == {"choices"}:
            cell = cell["choices"]
        items = cell if isinstance(cell, list) else [cell]
        if any(isinstance(item, list | dict | bytes) for item in items):
            raise InvalidInput(f"{brief(cell)} is no label; give one value")
        labels = [label for label in dict.fromkeys(map(label_of, items)) if label is not None]
        if len(labels) < 2:
            return next(iter(labels), None)
        if not self._is_combined:
            raise several_labels(cell)
        return "#".join(map(str, labels))


def several_labels(cell: Any) -> InvalidInput:
    return InvalidInput(
        f"{brief(cell)} is several labels; give one value, or give --mixed with the labels' "
        "column to learn each combination as a label"
    )


class LabelColumn:
    """`NA` may be North America. It is a gap unless it is quoted, or the model has that label."""

    def __init__(
        self,
        names: list[str],
        profile: TableProfile,
        options: ReadOptions,
        *,
        is_mixed: bool,
        is_typed: bool,
    ) -> None:
        """`names` are the column and its repeats. A typed format has a null of its own."""
        self.name = names[0] if names else None
        self._names = names
        self._profile, self._options = profile, options
        self._is_literal = is_mixed or is_typed
        self._reader = LabelReader(options, is_combined=is_mixed or not options.needs_labels)
        self._padded = {} if self._is_literal else _by_number(options.model_labels)
        # Typed, since a quoted `NA` is a label, and `True` keeps its spelling.
        self._read_cached = lru_cache(CACHED_CELLS, typed=True)(self._read)
        self._missing = self._first_missing = 0
        self._word_left_out: Label | None = None
        self._word_kept: Label | None = None

    def read(self, row: dict[str, Any]) -> Label | None:
        cell = self._cell(row)
        return self._read_cached(cell) if isinstance(cell, str | int) else self._read(cell)

    def keeps(self, row: dict[str, Any]) -> bool:
        return not self._options.needs_labels or self.read(row) is not None

    def check(self, line: int, row: dict[str, Any]) -> Label | None:
        """Return the label of a row that needs one, or None if the row is to be left out."""
        try:
            label = self.read(row)
        except InvalidInput as error:
            raise self._profile.error_at(line, str(error)) from None
        if label is None:
            self._missing += 1
            self._first_missing = self._first_missing or line
            self._word_left_out = self._word_left_out or self._reader.read(self._cell(row))
            return None
        if type_of(label) is CellType.MISSING:
            self._word_kept = self._word_kept or label
        self._reader.add(label, line)
        return label

    def require_one_each(self) -> None:
        several = self._reader.find_several()
        if several:
            line, label = several
            raise self._profile.error_at(line, str(several_labels(label)))

    def report(self, *, is_pipe: bool) -> None:
        """A pipe's note has no count, which would make a new note of it for each batch."""
        file, note = self._profile.name, self._options.note
        if self._missing:
            rows = "rows" if is_pipe else f"{self._missing:,} row{'s' * (self._missing > 1)}"
            note(
                f"{file}: left out {rows} with no label in {self.name!r}, "
                f"from {self._profile.unit} {self._first_missing}"
            )
        if word := self._word_left_out:
            note(f"if {word!r} is a real label, give --mixed {self.name!r}")
        if word := self._word_kept:
            note(f"{file}: {word!r} is taken as a label; if it stands for none, leave it empty")

    def require_some(self) -> None:
        if not self._profile.rows:
            raise InvalidInput(f"{self._profile.name}: no row has a label in {self.name!r}")

    def _read(self, cell: Any) -> Label | None:
        try:
            label = self._reader.read(cell)
        except InvalidInput:
            if self._options.needs_labels:
                raise
            return None
        if label in self._padded:
            self._options.note(f"the label {label} is taken as {self._padded[label]!r}")
            return self._padded[label]
        if self._is_literal or isinstance(cell, Quoted) or label in self._options.model_labels:
            return label
        return None if type_of(label) is CellType.MISSING else label

    def _cell(self, row: dict[str, Any]) -> Any:
        cells = [row.get(name) for name in self._names]
        if len(cells) > 1:
            cells = [cell for cell in cells if type_of(cell) is not CellType.MISSING]
        return cells[0] if len(cells) == 1 else cells


def _parts(label: str) -> list[str]:
    """`C#` and `1,000` have one part each."""
    parts = _JOINER.split(label)
    is_number = "#" not in label and type_of(label) not in WORDY
    return parts if all(parts) and not is_number else [label]


def _unsaved(cell: str) -> Any:
    """Return the list that a text spells, or else the text."""
    found = _SAVED_LIST.fullmatch(cell.strip())
    if not found:
        return cell
    try:
        # NumPy leaves the commas out, and Python would then join the strings.
        return ast.literal_eval(re.sub(r"'\s+'", "', '", found[1]))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


def _by_number(labels: frozenset[str]) -> dict[Label | None, str]:
    """Return the model's labels such as `007`, by the number that a spreadsheet makes of each."""
    padded = (label for label in sorted(labels) if is_digits(label) and len(label) < 19)
    return {int(label): label for label in padded if str(int(label)) not in labels}
