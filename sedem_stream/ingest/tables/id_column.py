"""The ids under which a model keeps a file's samples.

A sample replaces the one that has its id. So a column that is merely called `id` is checked before
it is trusted, and one that `--id` names is taken as it is.
"""

import re
from array import array
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.source import Label, ReadOptions, label_of, listing
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import CellType, type_of
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.notation.column_names import fold_name
from sedem_stream.runtime.limits import MAX_ID_LENGTH

# With more rows that share an id with another input, the column names customers or the like.
MOST_SHARED = 0.1
_LAST_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,18}\Z")


class IdColumn:
    def __init__(
        self, profile: TableProfile, names: Collection[str], label: str | None, options: ReadOptions
    ) -> None:
        self._profile, self._options = profile, options
        self.name = columns.id_column(profile.name, names, options)
        ignored = columns.among(options.ignore, names)
        # pandas' index is no more than a row's place in one file.
        is_told = options.id is not None and columns.find(options.id, names) is not None
        is_id = is_told or fold_name(self.name or "") == "id"
        self._names_rows = is_id and self.name not in ignored and options.needs_names
        if options.purpose == "feedback" and not self._names_rows:
            raise InvalidInput(
                f"give --id with one of these columns of {profile.name}: {listing(names)}"
            )
        self._is_on_trial = self._names_rows and not is_told and options.purpose != "feedback"
        self.is_numbered = False
        self._not_input = {label, self.name, *ignored}
        self._seen = array("q")
        """For each row: its id's hash, its input's hash, its line, and its id's number or -1."""
        self._shared: set[int] = set()
        self._inputs_by_id = defaultdict[str, dict[int, int]](dict)

    def read(self, row: dict[str, Any]) -> Label | None:
        return None if self.name is None else label_of(row.get(self.name))

    def name_of(self, row: dict[str, Any]) -> str:
        """Empty if it has none. Of inputs that share the id 7, the second is called `7#2`."""
        if not (name := self._usable(row)) or hash(name) not in self._shared:
            return name
        inputs = self._inputs_by_id[name]
        nth = inputs.setdefault(self._input_hash(row), len(inputs) + 1)
        return name if nth == 1 else f"{name[: MAX_ID_LENGTH - 12]}#{nth}"

    def add(self, line: int, row: dict[str, Any]) -> None:
        if not (name := self._usable(row)):
            if self._names_rows:
                self._options.note(
                    f"{self._profile.name}: in some rows {self.name!r} is empty, "
                    f"or longer than an id's {MAX_ID_LENGTH} characters"
                )
        elif self._is_on_trial:
            number = int(found[0]) if (found := _LAST_NUMBER.search(name)) else -1
            self._seen.extend((hash(name), self._input_hash(row), line, number))

    def settle(self) -> None:
        """By the rows so far, which of a pipe are its first batch."""
        if not (self._is_on_trial and self._seen):
            return
        ids, inputs, lines, numbers = np.array(self._seen).reshape(-1, 4).T
        self._is_on_trial, self._seen = False, array("q")
        self.is_numbered = bool(0 <= numbers.min() <= 1 and numbers.max() <= 2 * len(numbers))
        _, firsts, which = np.unique(ids, return_index=True, return_inverse=True)
        if not (is_other := inputs != inputs[firsts[which]]).any():
            return
        row = is_other.argmax()
        if is_other.mean() > MOST_SHARED:
            self._names_rows, outcome = False, "the column names no rows"
        else:
            self._shared, outcome = set(ids[is_other].tolist()), "such rows are named ID#2, ID#3"
        unit = self._profile.unit
        self._options.note(
            f"{self._profile.name}: {unit} {lines[row]} has the {self.name!r} of {unit} "
            f"{lines[firsts[which[row]]]} and another input, so {outcome}; "
            f"if a later row should replace an earlier one, give --id {self.name}"
        )

    def _usable(self, row: dict[str, Any]) -> str:
        if not self._names_rows or type_of(id_ := self.read(row)) is CellType.MISSING:
            return ""
        return name if len(name := str(id_)) <= MAX_ID_LENGTH else ""

    def _input_hash(self, row: dict[str, Any]) -> int:
        return hash(repr(sorted(each for each in row.items() if each[0] not in self._not_input)))
