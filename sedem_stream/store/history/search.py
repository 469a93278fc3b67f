"""Finding a history's samples by their words.

It reads the log, and keeps no index. So it costs learning nothing, and an erasure has no second
copy to reach. Most entries are ruled out by the JSON that they begin with, before any is decoded.
"""

import json
import unicodedata
from collections.abc import Iterator

import numpy as np

from sedem_client.batch import INPUT, Table
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.store.changes import Learn
from sedem_stream.store.format.outline import texts_in
from sedem_stream.store.log import Log


def folded(text: str) -> str:
    """Return the text without what a reader overlooks: case, width, and how an accent is stored."""
    return unicodedata.normalize("NFKC", text).casefold()


def numbers_with(words: list[str], log: Log, positions: range) -> Iterator[set[int]]:
    """Yield, in groups and newest first, the samples whose inputs hold all the folded words.

    Some may no longer count.
    """
    as_stored = [json.dumps(word, ensure_ascii=False)[1:-1] for word in words]
    while positions:
        stop_if_abandoned()
        numbers = set[int]()
        # As one read, since a rebuild moves samples about in the log.
        with log.unchanged():
            lines = log.first_lines(positions)
            for position, line in lines:
                if _has_all(as_stored, line):
                    texts = _texts(log, position, line)
                    numbers.update(n for n, text in texts.items() if _has_all(words, text))
        if not lines:
            return
        positions = range(positions.start, lines[-1][0])
        if numbers:
            yield numbers


def _has_all(words: list[str], text: str) -> bool:
    return all(map(folded(text).__contains__, words))


def _texts(log: Log, position: int, line: str) -> dict[int, str]:
    """Return what each sample of an entry says, by number."""
    if (texts := texts_in(line)) is not None:
        return texts
    change = log.read(position)
    assert isinstance(change, Learn)
    table = change.samples.fields[INPUT]
    if not isinstance(table, Table):
        return {}
    return dict(zip(change.numbers, _row_texts(table), strict=False))


def _row_texts(table: Table) -> Iterator[str]:
    """Yield each row's categories and texts, a line for each."""
    # A cell with no category has the code -1.
    categories = np.array([*table.categories, ""], object)[table.codes]
    for row, cells in enumerate(categories.tolist()):
        contents = (column[row] for column in table.contents.values())
        yield "\n".join([*cells, *(cell for cell in contents if isinstance(cell, str))])
