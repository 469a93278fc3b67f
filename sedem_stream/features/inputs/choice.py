"""Choosing the layouts of a new model's input. A new kind of input is registered here."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sedem_client.batch import Array, Field, Table
from sedem_stream.errors import LimitExceeded
from sedem_stream.features.inputs.columns import ColumnLayout
from sedem_stream.features.inputs.counts import CountsLayout
from sedem_stream.features.inputs.declared import declaring_row
from sedem_stream.features.inputs.detection import are_counts
from sedem_stream.features.inputs.images import ImageLayout
from sedem_stream.features.inputs.layout import Layout
from sedem_stream.features.inputs.tables import TableLayout
from sedem_stream.features.inputs.texts import TextLayout
from sedem_stream.features.inputs.vectors import VectorLayout
from sedem_stream.features.stems.sparse_ngrams import FIELD_BITS
from sedem_stream.settings import NO_TEXT, Settings

# For each `Field.kind`, the function that makes a layout from a model's first batch. A table is
# split by its columns first, in `Schema.revised`.
LAYOUTS: dict[str, Callable[[Any, Settings, torch.device], Layout]] = {
    "vectors": VectorLayout.of,
    "flat images": VectorLayout.of,
    "images": ImageLayout.of,
    "photos": ImageLayout.of,
    "texts": TextLayout.of,
    "table": TableLayout.of,
    "frame": TableLayout.of,
}
# Packed n-grams can tell only this many fields apart.
MAX_CONTENT_COLUMNS = 1 << FIELD_BITS
# The content columns of a row may together be as wide as this many of the widest vectors. The
# selector's memory grows as the square of that width.
MAX_ROW_WIDTH_IN_VECTORS = 2


def field_layout(field: Field, settings: Settings, device: torch.device) -> Layout:
    """Make the layout of a model whose first batch is `field`."""
    if isinstance(field, Array) and field.columns:
        # A wide frame with no gaps holds embeddings, which are better learned as they are.
        is_wide = len(field.columns) >= settings.wide_vector
        if is_wide and not np.isnan(field.values).any():
            return VectorLayout.of(field, settings, device)
    return LAYOUTS[field.kind](field, settings, device)


def content_layouts(
    kinds: dict[str, str],
    existing: dict[str, ColumnLayout],
    table: Table,
    settings: Settings,
    device: torch.device,
) -> dict[str, Layout]:
    """Give each column of texts, photos or embeddings a layout, by the name of its field.

    `kinds` says what each such column holds. A column keeps its `existing` layout if that is of
    the same kind, and otherwise gets one from its cells in `table`.
    """
    if len(kinds) > MAX_CONTENT_COLUMNS:
        raise LimitExceeded(
            f"{len(kinds)} columns hold texts, photos or embeddings; "
            f"the limit is {MAX_CONTENT_COLUMNS}"
        )
    declared = declaring_row(settings)
    layouts: dict[str, Layout] = {}
    width = 0
    for column, kind in sorted(kinds.items()):
        layout = existing.get(column)
        if layout is None or layout.kind != kind:
            examples = declared if column in declared.columns else table
            layout = ColumnLayout.for_column(examples, column, kind, settings, device)
        layouts[f"{column} ({kind})"] = layout
        width += math.prod(layout.shape)

    max_width = MAX_ROW_WIDTH_IN_VECTORS * settings.max_vector_width
    if width > max_width:
        raise LimitExceeded(
            f"columns {', '.join(map(repr, sorted(kinds)))} come to {width} features; the limit is "
            f"{max_width}, so leave one out, or choose narrower stems"
        )
    return layouts


def plain_layout(table: Table, settings: Settings, device: torch.device) -> Layout:
    """Make the one layout that reads all of a table's numbers and categories."""
    if settings.text_stem != NO_TEXT and are_counts(table):
        return CountsLayout.of(table, settings, device)
    return TableLayout.of(table, settings, device)
