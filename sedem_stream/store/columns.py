"""A column's name can be data, such as a word of a text, and must then go when its rows do."""

from dataclasses import replace

from sedem_client.batch import INPUT, Batch, Table
from sedem_stream.features.inputs.tables import filled_columns


def without_blank_columns(rows: Batch, whole: Batch | None = None) -> Batch:
    """If the rows are what is left of a `whole`, the columns that were blank in that too stay."""
    if not isinstance(table := rows.fields.get(INPUT), Table):
        return rows
    earlier = whole.fields[INPUT] if whole else None
    candidates = _filled(earlier) if isinstance(earlier, Table) else set(table.columns)
    # A table needs a column, and a blank row has none of its own.
    kept = _filled(table) or set(table.columns[:1])
    return replace(rows, fields=rows.fields | {INPUT: table.without(candidates - kept)})


def _filled(table: Table) -> set[str]:
    return {*filled_columns(table), *(table.columns[place] for place in table.contents)}
