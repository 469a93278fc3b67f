"""A table's labels. A missing one is no class."""

import unicodedata
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import Label, ReadOptions, label_of
from sedem_stream.ingest.tables.cells import CellType, Quoted, type_of
from sedem_stream.ingest.tables.profile import TableProfile, brief


class LabelColumn:
    """`NA` may be North America. It is a gap unless it is quoted, or the model has that label."""

    def __init__(
        self, name: str | None, profile: TableProfile, options: ReadOptions, *, is_literal: bool
    ) -> None:
        """In a literal column only an empty cell is a gap."""
        self.name = name
        self._profile, self._options, self._is_literal = profile, options, is_literal
        self._missing = self._first_missing = 0
        self._word_left_out: Label | None = None
        self._word_kept: Label | None = None

    def read(self, row: dict[str, Any]) -> Label | None:
        label = respelled(label_of(cell := self._cell(row)), self._options)
        if self._is_literal or isinstance(cell, Quoted) or label in self._options.model_labels:
            return label
        return None if type_of(label) is CellType.MISSING else label

    def keeps(self, row: dict[str, Any]) -> bool:
        return not self._options.needs_labels or self.read(row) is not None

    def check(self, line: int, row: dict[str, Any]) -> bool:
        """Whether the row is kept."""
        if not self._options.needs_labels:
            return True
        if isinstance(cell := self._cell(row), list | dict | bytes):
            cause = f"the label in {self.name!r} is {brief(cell)}; give one value"
            raise self._profile.error_at(line, cause)
        if (label := self.read(row)) is None:
            self._missing += 1
            self._first_missing = self._first_missing or line
            self._word_left_out = self._word_left_out or label_of(cell)
        elif type_of(label) is CellType.MISSING:
            self._word_kept = self._word_kept or label
        return label is not None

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
            again = " and --again" * (self._options.purpose == "learn" and not is_pipe)
            note(f"if {word!r} is a real label, give --mixed {self.name!r}{again}")
        if word := self._word_kept:
            note(f"{file}: {word!r} is taken as a label; if it stands for none, leave it empty")

    def require_some(self) -> None:
        if not self._profile.rows:
            raise InvalidInput(f"{self._profile.name}: no row has a label in {self.name!r}")

    def _cell(self, row: dict[str, Any]) -> Any:
        return None if self.name is None else row.get(self.name)


def respelled(label: Label | None, options: ReadOptions) -> Label | None:
    """Without what a program did to it in saving, unless the model has it just so."""
    if not isinstance(label, str) or label in options.model_labels:
        return label
    # pandas writes whole numbers like this as soon as their column has a gap.
    whole = label_of(label[:-2]) if label.endswith(".0") else None
    if isinstance(whole, int) and str(whole) in options.model_labels:
        options.note(f"the label {label!r} is taken as the model's {whole}")
        return whole
    # macOS stores an accent apart from its letter.
    return unicodedata.normalize("NFC", label)
