"""Taking up columns that come late, or turn out to hold texts, by a rebuild.

A model's features are fixed early on. So the live learner goes on without such a column, the log
keeps it, and the history is learned again under settings that declare it from the start.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sedem_client.batch import INPUT, Batch, Table
from sedem_client.results import Receipt
from sedem_stream.errors import InvalidInput, Refusal
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.columns import UnreadColumn
from sedem_stream.features.inputs.declared import (
    PLAIN,
    TEXT,
    Declaration,
    declaration_of,
    declared_in,
    declaring,
)
from sedem_stream.features.inputs.detection import column_kinds
from sedem_stream.features.inputs.tables import TableLayout, filled_columns
from sedem_stream.learner import LabelledBatch, Learner
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.settings import NO_TEXT, Settings
from sedem_stream.store.changes import Learn
from sedem_stream.store.history.history import History


class LateColumns:
    """A wrapper of one write's `accept`, which notes the columns that call for a rebuild."""

    def __init__(
        self, learner: Learner, history: History, accept: Callable[[Learn], LabelledBatch]
    ) -> None:
        self._learner = learner
        self._history = history
        self._accept = accept
        self._plan: Settings | None = None
        """The settings for that rebuild, once a column needs one."""
        self._added: list[str] = []

    def accept(self, batch: Learn) -> LabelledBatch:
        try:
            accepted = self._accept(batch)
        except UnreadColumn as refusal:
            accepted = self._accept_with_late_columns(batch, refusal)
        table = accepted.schema.table_of(accepted.samples)
        if table is not None and self._learner.settings.text_stem != NO_TEXT:
            texts = self._turned_to_text(table, accepted.schema)
            # The column can stay one of categories, so a failure here refuses nothing.
            if texts and self._can_rebuild:
                with suppress(Refusal):
                    self._declare(dict.fromkeys(texts, TEXT), accepted.samples)
        return accepted

    def finish(self, receipt: Receipt, pending: PendingCommit) -> Receipt:
        """Have the commit plan any rebuild that is needed, and add its columns to the receipt."""
        if self._plan is None:
            return receipt
        pending.change_settings(self._plan)
        new_columns = dict.fromkeys([*receipt.new_columns, *self._added])
        return replace(receipt, new_columns=tuple(new_columns))

    def _accept_with_late_columns(self, batch: Learn, refusal: UnreadColumn) -> LabelledBatch:
        schema = self._learner.snapshot().schema
        table = schema.table_of(batch.samples) if schema else None
        if schema is None or table is None:
            raise refusal
        if not self._can_rebuild:
            raise InvalidInput(
                f"{refusal}, and without its whole history it cannot take the column up; "
                "leave the column out, or teach a new model"
            )
        unread = _unread_columns(table, schema, self._learner.settings)
        if not unread:
            raise refusal
        samples = replace(batch.samples, late_columns=tuple(sorted(unread)))
        accepted = self._accept(replace(batch, samples=samples))
        self._declare(unread, samples)
        return accepted

    def _declare(self, columns: dict[str, Declaration], samples: Batch) -> None:
        """Add columns to the plan. Samples that the rebuild could not learn are refused now."""
        intended = self._plan or self._history.plan or self._learner.settings
        declared = declared_in(intended)
        added = {name: kind for name, kind in columns.items() if name not in declared}
        settings = declaring(intended, added)
        # The model's other columns count towards the limits on a row.
        schema = self._learner.snapshot().schema
        checked = declaring(settings, schema.declarations) if schema else settings
        Learner(checked, self._learner.device).accept(samples, [0] * len(samples))
        if added:
            self._plan = settings
            self._added += added

    @property
    def _can_rebuild(self) -> bool:
        return bool(self._history.state.capacity) and self._history.is_whole

    def _turned_to_text(self, table: Table, schema: Schema) -> list[str]:
        """Return the columns that the model reads as numbers or categories, but that hold texts."""
        layout = schema.fields.get(INPUT)
        if not isinstance(layout, TableLayout) or not (table.categories or table.contents):
            return []
        plain = table.without(schema.columns_of("text", "photo", "embedding"))
        found = []
        for column, cells in plain.contents.items():
            if any(isinstance(cell, str) and cell.strip() for cell in cells):
                found.append(plain.columns[column])
        # Until the stem is fitted, the learner judges the strings for itself.
        if self._learner.samples_seen + len(table) > self._learner.settings.warmup:
            found += self._learner.string_windows.add(plain)
        return [
            name for name in found if not schema.user_columns.includes(name, "category", "mixed")
        ]


def _unread_columns(table: Table, schema: Schema, settings: Settings) -> dict[str, Declaration]:
    """Return the columns that the model has no stem for, and has seen nothing else in."""
    rest = table.without(schema.columns_of("text", "photo", "embedding"))
    kinds = schema.kinds()
    unread: dict[str, Declaration] = {}
    if INPUT not in schema.fields:
        unread = dict.fromkeys(filled_columns(rest), PLAIN)
        unread |= column_kinds({}, replace(rest, contents={}), Table.blank(1, []), settings)
    for column, cells in rest.contents.items():
        name = rest.columns[column]
        kind = declaration_of(next(cell for cell in cells if cell is not None))
        is_category = kind == TEXT and settings.text_stem == NO_TEXT
        if kinds.get(name, "empty") == "empty" and not is_category:
            unread[name] = kind
    return unread
