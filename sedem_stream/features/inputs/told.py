"""What a model's user has said of its columns, in entries such as `category=zip`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sedem_stream.notation.column_names import fold_name


@dataclass(frozen=True)
class ToldColumns:
    entries: frozenset[tuple[str, str]] = frozenset()
    """Each is an option of `sedem learn`, with the folded name of a column."""

    @classmethod
    def of(cls, reading: Iterable[str]) -> Self:
        parts = (entry.partition("=") for entry in reading)
        return cls(frozenset((option, fold_name(name)) for option, _, name in parts))

    def includes(self, column: str, *options: str) -> bool:
        """Whether the column was given to any of the options."""
        name = fold_name(column)
        return any((option, name) in self.entries for option in options)
