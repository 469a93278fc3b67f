"""A column's name can be data, such as a word of a text, and must then go when its rows do."""

from dataclasses import replace

from sedem_client.batch import INPUT, Array, Batch, Table
from sedem_stream.features.inputs.tables import filled_columns


def without_blank_columns(rows: Batch, whole: Batch | None = None) -> Batch:
    """If the rows are what is left of a `whole`, the columns that were blank in that too stay."""
    if not isinstance(table := rows.fields.get(INPUT), Table):
        return rows
    earlier = whole.fields[INPUT] if whole else None
    candidates = _filled(earlier) if isinstance(earlier, Table) else set(table.columns)
    # A table needs a column, and a blank row has none of its own.
    kept = _filled(table) or set(table.columns[:1])
    table = table.without(candidates - kept)
    late_columns = tuple(name for name in rows.late_columns if name in table.columns)
    return replace(rows, fields=rows.fields | {INPUT: table}, late_columns=late_columns)


def columns_of(rows: Batch) -> tuple[str, ...]:
    field = rows.fields.get(INPUT)
    return field.columns if isinstance(field, Table | Array) else ()


def _filled(table: Table) -> set[str]:
    return {*filled_columns(table), *(table.columns[place] for place in table.contents)}
