"""A sheet's merged cells. Only the first of each range holds the value that all of them show."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from xml.parsers import expat

from sedem_stream.ingest.tables.header import NumberedRow, count_filled


class MergedRange(NamedTuple):
    """The bounds of merged cells. Rows count from 1, as in the sheet, and columns from 0."""

    top: int
    bottom: int
    left: int
    right: int


class _OpenRange(NamedTuple):
    """A merged range whose first row has been read."""

    bottom: int
    right: int
    value: Any


def merges_in(sheet: Any) -> list[MergedRange]:
    """Return a sheet's merged ranges, from the top down.

    This parses the XML itself, since openpyxl reads them only with the whole sheet in memory.
    """
    from openpyxl.utils.cell import range_boundaries

    merges = []

    def on_element(name: str, attributes: dict[str, str]) -> None:
        if name.endswith("mergeCell"):
            left, top, right, bottom = range_boundaries(attributes["ref"])
            # A range of whole rows or columns has no bounds, and holds no table.
            if left and top and right and bottom:
                merges.append(MergedRange(top, bottom, left - 1, right - 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    with sheet._get_source() as sheet_xml:
        parser.ParseFile(sheet_xml)
    return sorted(merges)


def unmerged(
    rows: Iterable[NumberedRow], merges: list[MergedRange], first_sample: float
) -> Iterator[NumberedRow]:
    """Repeat each merged value down its rows and, from row `first_sample` on, across its columns.

    A title is no value of the columns that it spans, and a banner between the samples is left out.
    The rows must have one width.
    """
    upcoming = merges[::-1]
    # The ranges that the current row is in, by their first column, since ranges do not overlap.
    current: dict[int, _OpenRange] = {}
    for number, stored in rows:
        while upcoming and upcoming[-1].top <= number:
            merge = upcoming.pop()
            if merge.top == number and merge.left < len(stored):
                current[merge.left] = _OpenRange(merge.bottom, merge.right, stored[merge.left])
        current = {left: each for left, each in current.items() if each.bottom >= number}

        cells = list(stored)
        for left, each in current.items():
            if left < len(cells):
                cells[left] = each.value
        if number < first_sample:
            yield number, cells
            continue

        wide = [left for left, each in current.items() if each.right > left and each.value != ""]
        is_banner = wide and count_filled(cells) == 1
        if is_banner:
            continue
        for left in wide:
            for column in range(left, min(current[left].right + 1, len(cells))):
                cells[column] = current[left].value
        yield number, cells
