"""Ids that count from 1 in every file, and so would replace another file's samples."""

from typing import Any

import numpy as np

from sedem_stream.ingest.destination import Destination, status_if_any
from sedem_stream.ingest.options import Note
from sedem_stream.ingest.source import SourceBatch

# The model's samples under at most this many of a batch's ids are compared with the batch.
COMPARED_SAMPLES = 32
# Fewer rows with another input than before are more likely corrections.
FEWEST_CLASHES = 3
_NUMBERS = (float, list, np.ndarray)


def clashes_with_model(batch: SourceBatch, client: Destination, note: Note) -> bool:
    """Say whether a batch's ids mostly name other inputs in the model, and tell the user if so."""
    status = status_if_any(client)
    if not (status and status.history):
        return False
    inputs = {name: x for name, x in zip(batch.names, batch.x, strict=True) if name}
    held = client.samples(COMPARED_SAMPLES, ids=list(inputs), inputs=True)
    clashing = [sample.id for sample in held if not _is_same(sample.input, inputs[sample.id])]
    if len(clashing) < FEWEST_CLASHES or 2 * len(clashing) <= len(held):
        return False
    note(
        f"the model has other samples under ids such as {clashing[-1]!r}, so these seem to be "
        "row numbers, and name nothing; to replace those samples, give --id with the column"
    )
    return True


def _is_same(held: Any, sent: Any) -> bool:
    """Compare two inputs. Of two rows, only the columns that both have are compared."""
    if isinstance(held, dict) and isinstance(sent, dict):
        return all(_is_same(held[name], sent[name]) for name in held.keys() & sent.keys())
    if isinstance(held, _NUMBERS) and isinstance(sent, _NUMBERS):
        return np.size(held) == np.size(sent) and np.allclose(np.ravel(held), np.ravel(sent))
    if isinstance(held, _NUMBERS) or isinstance(sent, _NUMBERS):
        return False
    return bool((held or None) == (sent or None))
