"""The batch itself: some fields of one length, and what is known of where they came from."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from sedem_client.batch.fields import Embeddings, Field

INPUT = "input"
"""The name of the field that a caller sends. Any others are `Embeddings` of it."""


@dataclass(frozen=True)
class Batch:
    """One or more samples, in one or more fields of equal length."""

    fields: dict[str, Field]
    reading: tuple[str, ...] = ()
    """How its file was read, as entries such as `id=ticket`. A model remembers the latest."""
    late_columns: tuple[str, ...] = ()
    """Columns that a model may skip, since a rebuild is to take them up. No caller sends these."""

    @classmethod
    def of(cls, field: Field) -> "Batch":
        """Make a batch whose only field is the caller's input."""
        return Batch({INPUT: field})

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        """Concatenate batches of equal `form`."""
        fields = {
            name: first.joined([part.fields[name] for part in parts])
            for name, first in parts[0].fields.items()
        }
        latest_reading = next((part.reading for part in reversed(parts) if part.reading), ())
        late_columns = {column for part in parts for column in part.late_columns}
        return Batch(fields, latest_reading, tuple(sorted(late_columns)))

    @property
    def sent(self) -> "Batch":
        """Return the batch as its caller sent it, without any embeddings."""
        if len(self.fields) == 1 and INPUT in self.fields:
            return self
        return self._with_fields(
            {name: each for name, each in self.fields.items() if not isinstance(each, Embeddings)}
        )

    @property
    def form(self) -> Hashable:
        """Return a key that is equal for batches that can be joined."""
        return tuple((name, field.form) for name, field in self.fields.items())

    @property
    def nbytes(self) -> int:
        """Estimate the memory that the batch takes."""
        return sum(field.nbytes for field in self.fields.values())

    def __str__(self) -> str:
        return " and ".join(map(str, self.sent.fields.values()))

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, rows: slice) -> "Batch":
        return self._with_fields({name: field[rows] for name, field in self.fields.items()})

    def take(self, rows: Sequence[int]) -> "Batch":
        """Return a copy of some rows, which holds nothing of the others."""
        return self._with_fields({name: field.take(rows) for name, field in self.fields.items()})

    def row(self, row: int) -> Any:
        """Return one sample, as a caller would send it."""
        return self.fields[INPUT].row(row)

    def _with_fields(self, fields: dict[str, Field]) -> "Batch":
        return Batch(fields, self.reading, self.late_columns)
