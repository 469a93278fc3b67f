"""A table's column of labels, and the rows that are left out because they have none."""

from functools import lru_cache
from typing import Any

from sedem_client.targets import Label, Target
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.tables.cells import Quoted, is_gap
from sedem_stream.ingest.tables.joined_labels import JoinedLabelFinder
from sedem_stream.ingest.tables.label_readers import LabelReader
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.notation.spellings import is_digits

CACHED_CELLS = 4096
# `label_of` reads no longer number as an integer.
MOST_INTEGER_DIGITS = 18


class LabelColumn:
    """Reads each row's label.

    A word such as `NA` may mean North America. It is taken as a gap unless it is quoted, the model
    has that label, the column is `--mixed`, or the format has a null of its own.
    """

    def __init__(
        self,
        names: list[str],
        reader: LabelReader,
        profile: TableProfile,
        options: ReadOptions,
        *,
        is_mixed: bool,
        format_has_nulls: bool,
    ) -> None:
        """Prepare to read the `names`: the column and its repeats, or none if there is none."""
        self.name = names[0] if names else None
        self.names = names
        self._reader = reader
        self._profile = profile
        self._options = options
        self._is_literal = is_mixed or format_has_nulls
        # A file for feedback has an empty cell wherever nobody has answered yet.
        self._gap_is_empty_set = not format_has_nulls and options.purpose != "feedback"
        self._zero_padded = {} if self._is_literal else _zero_padded(options.model_labels)
        # The cache is typed, since a quoted `NA` is a label, and `True` keeps its spelling.
        self._read_cached = lru_cache(CACHED_CELLS, typed=True)(self._read_cell)
        self._joined_labels = JoinedLabelFinder(options.model_labels)

        # What `check` has found, for `report`.
        self._unlabelled_rows = 0
        self._first_unlabelled_line = 0
        self._has_empty_sets = False
        self._gap_word_left_out: Target | None = None
        self._gap_word_kept: Target | None = None

    def read(self, row: dict[str, Any]) -> Target | None:
        cell = label_cell(row, self.names)
        return self._read_cached(cell) if isinstance(cell, str | int) else self._read_cell(cell)

    def keeps(self, row: dict[str, Any]) -> bool:
        """Say whether a row has a label, or needs none."""
        return not self._options.needs_labels or self.read(row) is not None

    def check(self, line: int, row: dict[str, Any]) -> Target | None:
        """Return the label of a row that needs one, or None if the row is to be left out."""
        try:
            label = self.read(row)
        except InvalidInput as error:
            raise self._profile.error_at(line, str(error)) from None
        if label is None:
            self._unlabelled_rows += 1
            self._first_unlabelled_line = self._first_unlabelled_line or line
            if not self._gap_word_left_out:
                self._gap_word_left_out = self._reader.read(label_cell(row, self.names))
            return None
        if isinstance(label, tuple):
            self._has_empty_sets |= not label
        elif is_gap(label):
            self._gap_word_kept = self._gap_word_kept or label
        if not self._reader.allows_joined:
            self._joined_labels.add(label, line)
        return label

    def refuse_joined_labels(self) -> None:
        """Refuse a label that the checked rows show to be several."""
        if joined := self._joined_labels.first():
            line, label = joined
            raise self._profile.error_at(line, str(self._reader.refusal_of_several(label)))

    def require_labelled_rows(self) -> None:
        if not self._profile.rows:
            raise InvalidInput(f"{self._profile.name}: no row has a label in {self.name!r}")

    def report(self, *, is_pipe: bool) -> None:
        """Tell the user how the gaps among the checked labels were read."""
        file = self._profile.name
        note = self._options.note
        count = self._unlabelled_rows
        if count:
            rows = "1 row" if count == 1 else f"{count:,} rows"
            # A count would make a new note of it for each of a pipe's batches.
            note(
                f"{file}: left out {'rows' if is_pipe else rows} with no label in {self.name!r}, "
                f"from {self._profile.row_noun} {self._first_unlabelled_line}"
            )
        if self._has_empty_sets and self._options.purpose == "learn":
            note(f"{file}: a row with nothing in {self.name!r} is learned as having no label")
        if word := self._gap_word_left_out:
            note(f"if {word!r} is a real label, give --mixed {self.name!r}")
        if word := self._gap_word_kept:
            note(f"{file}: {word!r} is taken as a label; if it stands for none, leave it empty")

    def _read_cell(self, cell: Any) -> Target | None:
        if self._reader.is_multi_label and self._is_gap(cell):
            return () if self._gap_is_empty_set else None
        try:
            label = self._reader.read(cell)
        except InvalidInput:
            if self._options.needs_labels:
                raise
            return None
        if isinstance(label, tuple):
            return label
        if label in self._zero_padded:
            self._options.note(f"the label {label} is taken as {self._zero_padded[label]!r}")
            return self._zero_padded[label]
        if self._is_literal or isinstance(cell, Quoted) or label in self._options.model_labels:
            return label
        return None if is_gap(label) else label

    def _is_gap(self, cell: Any) -> bool:
        if self._is_literal or isinstance(cell, Quoted | list | dict):
            return cell in (None, "")
        return is_gap(cell) and cell not in self._options.model_labels


def label_cell(row: dict[str, Any], names: list[str]) -> Any:
    """Return the cell of the labels' column or, if it is repeated, a list of the filled cells."""
    cells = [row.get(name) for name in names]
    if len(cells) > 1:
        cells = [cell for cell in cells if not is_gap(cell)]
    return cells[0] if len(cells) == 1 else cells


def _zero_padded(labels: frozenset[str]) -> dict[Label | None, str]:
    """Return the model's labels such as `007`, by the number that a spreadsheet makes of each."""
    padded: dict[Label | None, str] = {}
    for label in sorted(labels):
        if is_digits(label) and len(label) <= MOST_INTEGER_DIGITS and str(int(label)) not in labels:
            padded[int(label)] = label
    return padded
