"""Dropping a table's columns together with the rows that filled them.

A column's name can be a user's data, such as a word of a text, so an erasure must remove it too.
"""

from dataclasses import replace

from sedem_client.batch import INPUT, Array, Batch, Table
from sedem_stream.features.inputs.tables import filled_columns


def without_blank_columns(rows: Batch, whole: Batch | None = None) -> Batch:
    """Drop the columns that are blank in every row.

    If `rows` were taken from the batch `whole`, the columns that were already blank there stay.
    """
    table = rows.fields.get(INPUT)
    if not isinstance(table, Table):
        return rows
    whole_table = whole.fields[INPUT] if whole else None
    droppable = _filled(whole_table) if isinstance(whole_table, Table) else set(table.columns)
    # A table needs at least one column, even if all its rows are blank.
    kept = _filled(table) or set(table.columns[:1])
    table = table.without(droppable - kept)
    late_columns = tuple(name for name in rows.late_columns if name in table.columns)
    return replace(rows, fields=rows.fields | {INPUT: table}, late_columns=late_columns)


def columns_of(rows: Batch) -> tuple[str, ...]:
    field = rows.fields.get(INPUT)
    return field.columns if isinstance(field, Table | Array) else ()


def _filled(table: Table) -> set[str]:
    content_columns = {table.columns[index] for index in table.contents}
    return content_columns.union(filled_columns(table))
