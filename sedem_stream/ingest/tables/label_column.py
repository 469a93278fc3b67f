"""A table's labels. A missing one is no class, and neither are several in one cell."""

import unicodedata
from functools import lru_cache
from typing import Any

from sedem_client.targets import Target, labels_in
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import Label, ReadOptions, label_of
from sedem_stream.ingest.tables.cells import CellType, Quoted, type_of
from sedem_stream.ingest.tables.label_cells import find_joined, labels_of, parts_of, unsaved
from sedem_stream.ingest.tables.profile import TableProfile, brief
from sedem_stream.notation.spellings import LabelSpellings, is_digits

# Far more than a model takes. Past it, a faulty column of labels costs no more memory.
MOST_LABELS_KEPT = 1 << 16
CACHED_CELLS = 4096


class LabelReader:
    """Gives a cell's label the model's spelling, or else that in which it first came."""

    is_multi_label = False

    def __init__(self, options: ReadOptions, *, is_combined: bool = False) -> None:
        """With `is_combined`, several labels in a cell are one, in whatever order they come."""
        self._options = options
        self._is_combined = is_combined
        known = sorted(options.model_labels)
        self._spellings = LabelSpellings(label_of(label) or label for label in known)
        self._combinations = {frozenset(parts_of(label)): label for label in known}
        self._singles = set(known)
        self._joined: dict[str, Any] = {}
        """The labels that may be several, each with the place where it first came."""

    def read(self, cell: Any) -> Target | None:
        """Refuse a cell that certainly holds several labels."""
        cell = cell if self._is_models(cell) else unsaved(cell)
        labels = labels_of(cell)
        if len(labels) > 1 and not self._is_combined:
            raise self.refusal_of(cell)
        if not labels:
            return None
        return self._respelled("#".join(map(str, labels)) if labels[1:] else labels[0])

    def read_alone(self, cell: Any) -> Target | None:
        """For a stream that goes on after a refusal: judge a label by the earlier single ones."""
        target = self.read(cell)
        if target is not None:
            self.add(target)
            several = self.find_several()
            self._joined.clear()
            if several:
                raise self.refusal_of(several[1])
        return target

    def add(self, target: Target, place: Any = None) -> None:
        """Note the labels that were read, for `find_several`."""
        for text in map(str, labels_in(target)):
            if text in self._singles or len(self._singles) + len(self._joined) > MOST_LABELS_KEPT:
                continue
            if self._is_combined or len(parts_of(text)) < 2:
                self._singles.add(text)
            else:
                self._joined.setdefault(text, place)

    def find_several(self) -> tuple[Any, str] | None:
        """Return the first place and label that is clearly several."""
        found = find_joined(self._joined, self._singles)
        return (self._joined[found[0]], found[0]) if found else None

    def refusal_of(self, cell: Any) -> InvalidInput:
        return InvalidInput(
            f"{brief(cell)} is several labels, and the model gives each sample one; teach a new "
            "model with --multi-label, or give --mixed with the labels' column to learn each "
            "combination as a label"
        )

    def _is_models(self, cell: Any) -> bool:
        return isinstance(cell, str) and cell.strip() in self._options.model_labels

    def _respelled(self, label: Label) -> Label:
        if str(label) in self._options.model_labels:
            return label
        if isinstance(label, str):
            label = unicodedata.normalize("NFC", label)
            if self._is_combined and len(parts_of(label)) > 1:
                label = self._combinations.setdefault(frozenset(parts_of(label)), label)
        first = self._spellings.first(label)
        if first != label and isinstance(label, str) and len(self._singles) < MOST_LABELS_KEPT:
            self._options.note(f"the label {label!r} is taken as {first!r}")
        return first


class LabelColumn:
    """`NA` may be North America. It is a gap unless it is quoted, or the model has that label."""

    def __init__(
        self,
        names: list[str],
        reader: LabelReader,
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
        self._reader = reader
        # A file for feedback has an empty cell wherever nobody has answered yet.
        self._is_gap_no_label = not is_typed and options.purpose != "feedback"
        self._padded = {} if self._is_literal else _by_number(options.model_labels)
        # Typed, since a quoted `NA` is a label, and `True` keeps its spelling.
        self._read_cached = lru_cache(CACHED_CELLS, typed=True)(self._read)
        self._missing = self._first_missing = 0
        self._has_empty_sets = False
        self._word_left_out: Target | None = None
        self._word_kept: Target | None = None

    def read(self, row: dict[str, Any]) -> Target | None:
        cell = self._cell(row)
        return self._read_cached(cell) if isinstance(cell, str | int) else self._read(cell)

    def keeps(self, row: dict[str, Any]) -> bool:
        return not self._options.needs_labels or self.read(row) is not None

    def check(self, line: int, row: dict[str, Any]) -> Target | None:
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
        if isinstance(label, tuple):
            self._has_empty_sets |= not label
        elif type_of(label) is CellType.MISSING:
            self._word_kept = self._word_kept or label
        self._reader.add(label, line)
        return label

    def require_one_each(self) -> None:
        several = self._reader.find_several()
        if several:
            line, label = several
            raise self._profile.error_at(line, str(self._reader.refusal_of(label)))

    def report(self, *, is_pipe: bool) -> None:
        """A pipe's note has no count, which would make a new note of it for each batch."""
        file, note = self._profile.name, self._options.note
        if self._missing:
            rows = "rows" if is_pipe else f"{self._missing:,} row{'s' * (self._missing > 1)}"
            note(
                f"{file}: left out {rows} with no label in {self.name!r}, "
                f"from {self._profile.unit} {self._first_missing}"
            )
        if self._has_empty_sets and self._options.purpose == "learn":
            note(f"{file}: a row with nothing in {self.name!r} is learned as having no label")
        if word := self._word_left_out:
            note(f"if {word!r} is a real label, give --mixed {self.name!r}")
        if word := self._word_kept:
            note(f"{file}: {word!r} is taken as a label; if it stands for none, leave it empty")

    def require_some(self) -> None:
        if not self._profile.rows:
            raise InvalidInput(f"{self._profile.name}: no row has a label in {self.name!r}")

    def _read(self, cell: Any) -> Target | None:
        if self._reader.is_multi_label and self._is_gap(cell):
            return () if self._is_gap_no_label else None
        try:
            label = self._reader.read(cell)
        except InvalidInput:
            if self._options.needs_labels:
                raise
            return None
        if isinstance(label, tuple):
            return label
        if label in self._padded:
            self._options.note(f"the label {label} is taken as {self._padded[label]!r}")
            return self._padded[label]
        if self._is_literal or isinstance(cell, Quoted) or label in self._options.model_labels:
            return label
        return None if type_of(label) is CellType.MISSING else label

    def _is_gap(self, cell: Any) -> bool:
        if self._is_literal or isinstance(cell, Quoted | list | dict):
            return cell in (None, "")
        return type_of(cell) is CellType.MISSING and cell not in self._options.model_labels

    def _cell(self, row: dict[str, Any]) -> Any:
        return label_cell(row, self._names)


def label_cell(row: dict[str, Any], names: list[str]) -> Any:
    """Return the cell of the labels' column, or those that are filled of its repeats."""
    cells = [row.get(name) for name in names]
    if len(cells) > 1:
        cells = [cell for cell in cells if type_of(cell) is not CellType.MISSING]
    return cells[0] if len(cells) == 1 else cells


def _by_number(labels: frozenset[str]) -> dict[Label | None, str]:
    """Return the model's labels such as `007`, by the number that a spreadsheet makes of each."""
    padded = (label for label in sorted(labels) if is_digits(label) and len(label) < 19)
    return {int(label): label for label in padded if str(int(label)) not in labels}
