"""Ids that count from 1 in every file, and so would replace another file's samples."""

from typing import Any

import numpy as np

from sedem_stream.ingest.destination import Destination, status_if_any
from sedem_stream.ingest.source import Note, Source, SourceBatch

# Fewer rows with another input than before are more likely corrections.
FEWEST_CLASHES = 3
COMPARED = 32
_NUMBERS = (float, list, np.ndarray)


class RowNumberCheck:
    """The first batch shows whether a source's ids are its own, or just its rows' numbers."""

    def __init__(self, client: Destination, source: Source, note: Note) -> None:
        self._client, self._source, self._note = client, source, note
        self._are_taken: bool | None = None

    def finds_row_numbers(self) -> bool:
        """For a file, whose first batch can be read twice."""
        first = next(self._source.batches(), None)
        return first is not None and self._clashes(first)

    def checked(self, batch: SourceBatch) -> SourceBatch:
        if self._are_taken is None:
            self._are_taken = self._source.is_numbered and self._clashes(batch)
        return batch.unnamed() if self._are_taken else batch

    def _clashes(self, batch: SourceBatch) -> bool:
        status = status_if_any(self._client)
        if not (status and status.history):
            return False
        inputs = {name: x for name, x in zip(batch.names, batch.x, strict=True) if name}
        held = self._client.samples(COMPARED, ids=list(inputs), inputs=True)
        others = [each.id for each in held if not _is_same(each.input, inputs[each.id])]
        if len(others) < FEWEST_CLASHES or 2 * len(others) <= len(held):
            return False
        self._note(
            f"the model has other samples under ids such as {others[-1]!r}, so these seem to be "
            "row numbers, and name nothing; to replace those samples, give --id with the column"
        )
        return True


def _is_same(held: Any, sent: Any) -> bool:
    """Of two rows, only the cells that both have count."""
    if isinstance(held, dict) and isinstance(sent, dict):
        return all(_is_same(held[name], sent[name]) for name in held.keys() & sent.keys())
    if isinstance(held, _NUMBERS) and isinstance(sent, _NUMBERS):
        return np.size(held) == np.size(sent) and np.allclose(np.ravel(held), np.ravel(sent))
    if isinstance(held, _NUMBERS) or isinstance(sent, _NUMBERS):
        return False
    return bool((held or None) == (sent or None))
