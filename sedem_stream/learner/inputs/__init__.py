"""The edge: whatever a caller sends is checked here, once, and becomes one tensor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.learner.inputs.arrays import VectorLayout, as_array
from sedem_stream.learner.inputs.images import ImageLayout
from sedem_stream.learner.inputs.tables import TableLayout, with_missing_columns
from sedem_stream.learner.settings import Settings

Layout = VectorLayout | ImageLayout | TableLayout
"""The kind and shape of a model's input, which its first batch fixes."""

L = TypeVar("L", VectorLayout, ImageLayout, TableLayout)


@dataclass(frozen=True)
class Inputs:
    """Checked samples. They share no memory with what the caller sent."""

    values: Tensor
    layout: Layout

    def __len__(self) -> int:
        return self.values.shape[0]


def read_inputs(x: Any, layout: Layout | None, settings: Settings, *, may_grow: bool) -> Inputs:
    """Check `x` against `layout`, or take the layout from `x` if there is none yet.

    With `may_grow`, a table may bring new columns, which the result's layout then includes.
    """
    if isinstance(x, Inputs):
        if layout is None or layout == x.layout:
            return x
        return _widened(x, _expect(layout, TableLayout, str(x.layout)))
    if isinstance(x, list | tuple) and x and isinstance(x[0], Mapping):
        table = _expect(layout or TableLayout(), TableLayout, "table rows")
        table = table.including(x, settings) if may_grow else table
        return Inputs(table.read(x, settings), table)
    if isinstance(x, list | tuple) and x and isinstance(x[0], bytes | bytearray):
        images = _expect(layout or ImageLayout.for_photos(settings), ImageLayout, "encoded images")
        return Inputs(images.decode(x, settings), images)
    array = as_array(x)
    if array.ndim == 2:
        given = f"vectors of width {array.shape[1]}"
        vectors = _expect(layout or VectorLayout.of(array, settings), VectorLayout, given)
        return Inputs(vectors.read(array), vectors)
    given = f"images of shape {list(array.shape[1:])}"
    images = _expect(layout or ImageLayout.of(array, settings), ImageLayout, given)
    return Inputs(images.read(array, settings), images)


def _widened(inputs: Inputs, layout: TableLayout) -> Inputs:
    """Rows that were checked before the table gained columns."""
    known = inputs.layout.columns if isinstance(inputs.layout, TableLayout) else None
    if known is None or known != layout.columns[: len(known)]:
        raise InvalidInput(f"the model takes {layout}, not {inputs.layout}")
    return Inputs(with_missing_columns(inputs.values, len(layout.columns)), layout)


def _expect(layout: Layout, kind: type[L], given: str) -> L:
    if not isinstance(layout, kind):
        raise InvalidInput(f"the model takes {layout}, not {given}")
    return layout
