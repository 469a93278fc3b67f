"""The layout of a content column: a table's column of texts, photos or embeddings."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import Array, Photos, Table, Texts
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.images import ImageLayout
from sedem_stream.features.inputs.layout import Layout, TensorSpec
from sedem_stream.features.inputs.tables import require_short_names
from sedem_stream.features.inputs.texts import TextLayout
from sedem_stream.features.inputs.vectors import VectorLayout
from sedem_stream.features.stems.encoder import FieldEncoder, missing_rows
from sedem_stream.features.stems.wording import Wording
from sedem_stream.settings import NO_TEXT, Settings

Reader = Callable[[Any, Settings, int], Tensor]
"""A layout's `read` or `embed`."""


class UnreadColumn(InvalidInput):
    """Rows have a column for which the model has no stem. A rebuild could give it one."""


@dataclass(frozen=True)
class ColumnLayout(Layout):
    """Takes one column out of a table, and passes the cells that are present to another layout."""

    column: str
    cells: Layout
    shape: tuple[int, ...]
    """The shape of the tensor that `cells` makes of one cell."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("table",)
    bytes_per_value: ClassVar[int] = 4

    @classmethod
    def for_column(
        cls, table: Table, column: str, kind: str, settings: Settings, device: torch.device
    ) -> Self:
        """Make the layout of a column of this `kind`, from its cells in a model's first rows."""
        require_short_names([column], settings)
        cells = table.column(column)
        if kind == "text":
            strings = [cell if isinstance(cell, str) else "" for cell in cells]
            texts = TextLayout.of(Texts(strings), settings, device)
            return cls(column, texts, (texts.stem.width,))
        if kind == "photo":
            files = [cell for cell in cells if isinstance(cell, bytes) and not _is_missing(cell)]
            photos = ImageLayout.of(Photos(files), settings, device)
            return cls(column, photos, photos.row_shape)
        first = next(cell for cell in cells if isinstance(cell, np.ndarray))
        vectors = VectorLayout.of(Array(first[None]), settings, device)
        return cls(column, vectors, first.shape)

    def __str__(self) -> str:
        return f"{self.kind}s in {self.column!r}"

    @property
    def kind(self) -> str:
        return "embedding" if self.cells.kind == "vector" else self.cells.kind

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def stem_key(self) -> str:
        return self.cells.stem_key

    @property
    def values_per_row(self) -> int:
        return self.cells.values_per_row

    def specs(self, name: str) -> list[TensorSpec]:
        return self.cells.specs(self.column)

    def read(self, field: Table, settings: Settings, first_row: int) -> Tensor:
        """Return float32 `[rows, *shape]`, with NaN for a row that lacks the cell."""
        return self._read(self.cells.read, field, settings, first_row)

    def embed(self, field: Table, settings: Settings, first_row: int) -> Tensor:
        return self._read(self.cells.embed, field, settings, first_row)

    def wording(self, field: Table, field_index: int) -> Wording | None:
        if self.kind != "text":
            return None
        texts = self._present_cells(field, first_row=0)
        if not texts:
            return None
        of_present = self.cells.wording(Texts.joined(list(texts.values())), field_index)
        if of_present is None:
            return None
        rows = list(texts)
        wording = Wording.blank(len(field))
        wording.ngrams[rows] = of_present.ngrams
        wording.is_foreign[rows] = of_present.is_foreign
        return wording

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        present = values[~missing_rows(values)]
        if not len(present):
            present = values[:1].nan_to_num()
        # Even a narrow embedding is used as it is, and not read column by column.
        return self.cells.fit_encoder(present, replace(settings, wide_vector=1))

    def _read(self, read: Reader, table: Table, settings: Settings, first_row: int) -> Tensor:
        present = self._present_cells(table, first_row)
        values = torch.full((len(table), *self.shape), math.nan, dtype=torch.float32)
        try:
            if self.kind == "text" and present:
                # Texts are encoded fastest all at once. Empty ones fill the gaps, so that a
                # refusal names the right row.
                texts = Texts.joined([present.get(row, Texts([""])) for row in range(len(table))])
                rows = list(present)
                values[rows] = read(texts, settings, first_row)[rows]
            else:
                for rows in _consecutive_runs(present):
                    parts = [present[row] for row in rows]
                    run = type(parts[0]).joined(parts)
                    values[rows] = read(run, settings, first_row + rows[0]).float()
        except (InvalidInput, LimitExceeded) as refusal:
            raise type(refusal)(f"in column {self.column!r}, {refusal}") from None
        return values

    def _present_cells(self, table: Table, first_row: int) -> dict[int, Any]:
        """Return each cell that is not missing as a field of one sample, by its row."""
        return {
            row: self._as_field(cell, first_row + row)
            for row, cell in enumerate(table.column(self.column))
            if not _is_missing(cell)
        }

    def _as_field(self, cell: Any, row: int) -> Texts | Photos | Array:
        match self.kind, cell:
            case "text", str():
                return Texts([cell])
            case "text", float():
                return Texts([f"{cell:.15g}"])
            case "photo", bytes():
                return Photos([cell])
            case "embedding", np.ndarray() if cell.shape == self.shape:
                return Array(cell[None])
        width = f" of width {self.shape[0]}" if self.kind == "embedding" else ""
        raise InvalidInput(
            f"row {row} has {_describe(cell)} in column {self.column!r}, "
            f"which holds {self.kind}s{width}"
        )


def plain_cells(table: Table, known: Collection[str], settings: Settings) -> Table:
    """Return plain columns with only numbers and categories in them, or refuse any other cell.

    A `Text` becomes a category if its column is `known`, or if the model takes no texts.
    """
    if not table.contents:
        return table
    codes = table.codes.copy()
    code_of = {category: code for code, category in enumerate(table.categories)}
    for index, cells in table.contents.items():
        column = table.columns[index]
        texts_are_categories = column in known or settings.text_stem == NO_TEXT
        for row, cell in enumerate(cells):
            if _is_missing(cell):
                continue
            if not (isinstance(cell, str) and texts_are_categories):
                raise UnreadColumn(
                    f"row {row} has {_describe(cell)} in column {column!r}, which the model does "
                    "not read so"
                )
            codes[row, index] = code_of.setdefault(cell, len(code_of))
    return Table(table.columns, table.numbers, codes, tuple(code_of))


def _consecutive_runs(rows: Iterable[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for row in rows:
        if runs and row == runs[-1][-1] + 1:
            runs[-1].append(row)
        else:
            runs.append([row])
    return runs


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, np.ndarray):
        # Where embeddings travel as one array, a missing one can only be written as NaNs.
        return bool(np.isnan(cell).all())
    return cell is None or (isinstance(cell, str | bytes) and not cell.strip())


def _describe(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        return f"an embedding of width {len(cell)}"
    if isinstance(cell, str):
        return "a string"
    return "bytes" if isinstance(cell, bytes) else "a number"
