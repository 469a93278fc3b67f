"""A sheet's merged cells. Only the first of each range holds the value that all of them show."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from xml.parsers import expat

from sedem_stream.ingest.tables.header import Row, filled


class Merge(NamedTuple):
    top: int
    """Rows count from 1, as in the sheet."""
    bottom: int
    left: int
    """Columns count from 0."""
    right: int


def merges_in(sheet: Any) -> list[Merge]:
    """Return them from the top down. openpyxl reads them only with the whole sheet in memory."""
    from openpyxl.utils.cell import range_boundaries

    merges = []

    def on_element(name: str, attributes: dict[str, str]) -> None:
        if name.endswith("mergeCell"):
            left, top, right, bottom = range_boundaries(attributes["ref"])
            # A range of whole rows or columns has no bounds, and holds no table.
            if left and top and right and bottom:
                merges.append(Merge(top, bottom, left - 1, right - 1))

    parser = expat.ParserCreate()
    parser.StartElementHandler = on_element
    with sheet._get_source() as sheet_xml:
        parser.ParseFile(sheet_xml)
    return sorted(merges)


def unmerged(rows: Iterable[Row], merges: list[Merge], first_sample: float) -> Iterator[Row]:
    """Repeat each merged value down its rows and, from row `first_sample` on, across its columns.

    A title is no value of the columns that it spans, and a banner between the samples is left out.
    The rows must have one width.
    """
    upcoming = merges[::-1]
    # By their first column, since merged ranges do not overlap.
    current: dict[int, tuple[Merge, Any]] = {}
    for number, stored in rows:
        while upcoming and upcoming[-1].top <= number:
            merge = upcoming.pop()
            if merge.top == number and merge.left < len(stored):
                current[merge.left] = merge, stored[merge.left]
        current = {left: each for left, each in current.items() if each[0].bottom >= number}

        cells = list(stored)
        for merge, value in current.values():
            if merge.left < len(cells):
                cells[merge.left] = value
        if number < first_sample:
            yield number, cells
            continue

        wide = [each for each in current.values() if each[0].right > each[0].left and each[1] != ""]
        if wide and filled(cells) == 1:
            continue
        for merge, value in wide:
            for place in range(merge.left, min(merge.right + 1, len(cells))):
                cells[place] = value
        yield number, cells
