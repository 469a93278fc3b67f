"""Finding a history's samples by their words.

A search reads the log, and keeps no index. So it costs learning nothing, and an erasure has no
second copy to reach. Most entries are ruled out by their line of JSON, without being decoded.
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
    """Normalize a text's case, its characters' widths, and the way that its accents are stored."""
    return unicodedata.normalize("NFKC", text).casefold()


def numbers_with(words: list[str], log: Log, positions: range) -> Iterator[set[int]]:
    """Yield, in groups and newest first, the samples whose inputs hold all the folded words.

    Some of those samples may no longer count.
    """
    json_words = [json.dumps(word, ensure_ascii=False)[1:-1] for word in words]
    while positions:
        stop_if_abandoned()
        numbers = set()
        # A rebuild changes the log's entries, so none may end between these reads.
        with log.unchanged():
            headers = log.batch_headers(positions)
            for position, line in headers:
                if not _has_all(json_words, line):
                    continue
                for number, text in _texts(log, position, line).items():
                    if _has_all(words, text):
                        numbers.add(number)
        if not headers:
            return
        oldest_read, _ = headers[-1]
        positions = range(positions.start, oldest_read)
        if numbers:
            yield numbers


def _has_all(words: list[str], text: str) -> bool:
    text = folded(text)
    return all(word in text for word in words)


def _texts(log: Log, position: int, line: str) -> dict[int, str]:
    """Return what each sample of an entry says, by number."""
    texts = texts_in(line)
    if texts is not None:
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
