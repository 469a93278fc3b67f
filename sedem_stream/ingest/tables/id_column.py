"""The ids under which a model keeps a table's samples.

A sample replaces the one that has its id. So a column that is merely called `id` is checked before
it is trusted, and one that `--id` names is taken as it is.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from sedem_client.targets import Label
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.source import label_of
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import is_gap
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.wording import listing
from sedem_stream.notation.column_names import fold_name
from sedem_stream.runtime.limits import MAX_ID_LENGTH

# If a larger share of the rows reuse an id for another input, the column names customers or the
# like, and not rows. The share is a judgement.
MOST_REUSED_SHARE = 0.1
# An id is cut by this much to make room for a suffix such as `#2`.
SUFFIX_CHARACTERS = 12
_TRAILING_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,18}\Z")


class IdColumn:
    """Reads each row's id. Call `add` for the rows, and then `decide`, before any `name_of`."""

    def __init__(
        self, profile: TableProfile, names: Collection[str], label: str | None, options: ReadOptions
    ) -> None:
        self._profile = profile
        self._options = options
        self.name = columns.id_column(profile.name, names, options)
        self.looks_like_row_numbers = False

        ignored = columns.among(options.ignore, names)
        is_declared = options.id is not None and columns.find(options.id, names) is not None
        # pandas' index is no id, but only a row's place in one file.
        holds_ids = is_declared or fold_name(self.name or "") == "id"
        self._names_samples = holds_ids and self.name not in ignored and options.needs_names
        if options.purpose == "feedback" and not self._names_samples:
            raise InvalidInput(
                f"give --id with one of these columns of {profile.name}: {listing(names)}"
            )

        is_trusted = is_declared or options.purpose == "feedback"
        self._needs_check = self._names_samples and not is_trusted
        self._not_inputs = {label, self.name, *ignored}
        self._unchecked_rows = array("q")
        """For each row: its id's hash, its input's hash, its line, and its id's number or -1."""
        self._reused_hashes: set[int] = set()
        """The hashes of the ids that several inputs have."""
        self._suffixes = defaultdict[str, dict[int, int]](dict)
        """For each reused id, the number of each of its inputs, by the input's hash."""

    def read(self, row: dict[str, Any]) -> Label | None:
        """Return a row's id as the file has it."""
        return None if self.name is None else label_of(row.get(self.name))

    def name_of(self, row: dict[str, Any]) -> str:
        """Return a row's id in the model, or an empty string. A second input under 7 gets `7#2`."""
        name = self._usable_id(row)
        if not name or hash(name) not in self._reused_hashes:
            return name
        suffixes = self._suffixes[name]
        suffix = suffixes.setdefault(self._input_hash(row), len(suffixes) + 1)
        return name if suffix == 1 else f"{name[: MAX_ID_LENGTH - SUFFIX_CHARACTERS]}#{suffix}"

    def add(self, line: int, row: dict[str, Any]) -> None:
        if not self._names_samples:
            return
        name = self._usable_id(row)
        if not name:
            self._options.note(
                f"{self._profile.name}: in some rows {self.name!r} is empty, "
                f"or longer than an id's {MAX_ID_LENGTH} characters"
            )
        elif self._needs_check:
            digits = _TRAILING_NUMBER.search(name)
            number = int(digits[0]) if digits else -1
            self._unchecked_rows.extend((hash(name), self._input_hash(row), line, number))

    def decide(self) -> None:
        """Decide once whether the ids identify rows, by a whole file or a pipe's first batch."""
        if not (self._needs_check and self._unchecked_rows):
            return
        ids, inputs, lines, numbers = np.array(self._unchecked_rows).reshape(-1, 4).T
        self._needs_check = False
        self._unchecked_rows = array("q")
        counts_from_start = 0 <= numbers.min() <= 1
        self.looks_like_row_numbers = bool(counts_from_start and numbers.max() <= 2 * len(numbers))

        _, first_rows, id_of_row = np.unique(ids, return_index=True, return_inverse=True)
        first_with_same_id = first_rows[id_of_row]
        reuses_id = inputs != inputs[first_with_same_id]
        if not reuses_id.any():
            return
        if reuses_id.mean() > MOST_REUSED_SHARE:
            self._names_samples = False
            outcome = "the column names no rows"
        else:
            self._reused_hashes = set(ids[reuses_id].tolist())
            outcome = "such rows are named ID#2, ID#3"
        row = reuses_id.argmax()
        noun = self._profile.row_noun
        self._options.note(
            f"{self._profile.name}: {noun} {lines[row]} has the {self.name!r} of {noun} "
            f"{lines[first_with_same_id[row]]} and another input, so {outcome}; "
            f"if a later row should replace an earlier one, give --id {self.name}"
        )

    def _usable_id(self, row: dict[str, Any]) -> str:
        if not self._names_samples:
            return ""
        id_ = self.read(row)
        return "" if is_gap(id_) or len(str(id_)) > MAX_ID_LENGTH else str(id_)

    def _input_hash(self, row: dict[str, Any]) -> int:
        inputs = [(name, cell) for name, cell in row.items() if name not in self._not_inputs]
        return hash(repr(sorted(inputs)))
