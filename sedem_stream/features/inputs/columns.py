"""A column of texts, photos or embeddings, which has a stem of its own and may be missing."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from itertools import groupby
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


class UnreadColumn(InvalidInput):
    """Rows have a column for which the model has no stem. A rebuild could give it one."""


@dataclass(frozen=True)
class ColumnLayout(Layout):
    column: str
    cells: Layout
    """It reads those that are there."""
    shape: tuple[int, ...]
    """Of what it makes of one."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("table",)
    bytes_per_value: ClassVar[int] = 4

    @classmethod
    def for_column(
        cls, table: Table, column: str, kind: str, settings: Settings, device: torch.device
    ) -> Self:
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
        return cls(column, VectorLayout.of(Array(first[None]), settings, device), first.shape)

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
        """float32 `[rows, *shape]`, with NaN for a row that lacks the cell."""
        return self._read(self.cells.read, field, settings, first_row)

    def embed(self, field: Table, settings: Settings, first_row: int) -> Tensor:
        return self._read(self.cells.embed, field, settings, first_row)

    def wording(self, field: Table, field_index: int) -> Wording | None:
        if self.kind != "text":
            return None
        cells = enumerate(field.column(self.column))
        texts = {row: self._as_field(cell, row) for row, cell in cells if not _is_missing(cell)}
        present = (
            self.cells.wording(Texts.joined(list(texts.values())), field_index) if texts else None
        )
        if present is None:
            return None
        wording = Wording.blank(len(field))
        wording.ngrams[list(texts)] = present.ngrams
        wording.is_foreign[list(texts)] = present.is_foreign
        return wording

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        present = values[~missing_rows(values)]
        present = present if len(present) else values[:1].nan_to_num()
        # However narrow an embedding is, its values are no columns.
        return self.cells.fit_encoder(present, replace(settings, wide_vector=1))

    def _read(self, read: Reader, table: Table, settings: Settings, first_row: int) -> Tensor:
        cells = enumerate(table.column(self.column))
        present = {row: cell for row, cell in cells if not _is_missing(cell)}
        values = torch.full((len(table), *self.shape), math.nan, dtype=torch.float32)
        fields = {row: self._as_field(cell, first_row + row) for row, cell in present.items()}
        try:
            if self.kind == "text" and fields:
                # Texts share passes best all at once. Each keeps its row, for a refusal to name.
                texts = Texts.joined([fields.get(row, Texts([""])) for row in range(len(table))])
                values[list(fields)] = read(texts, settings, first_row)[list(fields)]
            else:
                for rows in _runs(fields):
                    run = fields[rows[0]].joined([fields[row] for row in rows])
                    values[rows] = read(run, settings, first_row + rows[0]).float()
        except (InvalidInput, LimitExceeded) as refusal:
            raise type(refusal)(f"in column {self.column!r}, {refusal}") from None
        return values

    def _as_field(self, cell: Any, row: int) -> Any:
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
    """For columns with no stem of their own. Where one holds categories, a text is one too."""
    if not table.contents:
        return table
    codes, categories = table.codes.copy(), {name: at for at, name in enumerate(table.categories)}
    for place, cells in table.contents.items():
        column = table.columns[place]
        takes_texts = column in known or settings.text_stem == NO_TEXT
        for row, cell in enumerate(cells):
            if _is_missing(cell):
                continue
            if not (isinstance(cell, str) and takes_texts):
                raise UnreadColumn(
                    f"row {row} has {_describe(cell)} in column {column!r}, which the model does "
                    "not read so"
                )
            codes[row, place] = categories.setdefault(cell, len(categories))
    return Table(table.columns, table.numbers, codes, tuple(categories))


def _runs(rows: Iterable[int]) -> list[list[int]]:
    """Of consecutive numbers."""
    groups = groupby(enumerate(rows), lambda pair: pair[1] - pair[0])
    return [[row for _, row in group] for _, group in groups]


def _is_missing(cell: Any) -> bool:
    """Where rows travel as one array, a missing embedding can only be all NaN."""
    if isinstance(cell, np.ndarray):
        return bool(np.isnan(cell).all())
    return cell is None or (isinstance(cell, str | bytes) and not cell.strip())


def _describe(cell: Any) -> str:
    if isinstance(cell, np.ndarray):
        return f"an embedding of width {len(cell)}"
    if isinstance(cell, str):
        return "a string"
    return "bytes" if isinstance(cell, bytes) else "a number"
