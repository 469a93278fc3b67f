"""What a model's user has said about its columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sedem_stream.notation.column_names import fold_name


@dataclass(frozen=True)
class UserColumns:
    """The columns that were given to options of `sedem learn`, as in `--category zip`."""

    entries: frozenset[tuple[str, str]] = frozenset()
    """Each is an option's name, with the folded name of a column."""

    @classmethod
    def of(cls, reading: Iterable[str]) -> Self:
        """Parse the entries of a `Batch.reading`, such as `category=zip`."""
        entries = set()
        for entry in reading:
            option, _, column = entry.partition("=")
            entries.add((option, fold_name(column)))
        return cls(frozenset(entries))

    def includes(self, column: str, *options: str) -> bool:
        """Say whether the column was given to any of the options."""
        name = fold_name(column)
        return any((option, name) in self.entries for option in options)
