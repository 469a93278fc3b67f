"""Keys, such as Kafka's: any number of samples may come under one, and are erased with it."""

from collections.abc import Container
from dataclasses import replace

from sedem_stream.store.changes import Learn
from sedem_stream.store.history.index import SampleIndex, number_in


def named_by_keys(
    batch: Learn, keys: tuple[str, ...], index: SampleIndex | None, taken: Container[str]
) -> Learn:
    """Give each sample that has no id its key as one, unless another sample has that id."""
    ids = list(batch.ids or [""] * len(keys))
    in_batch = set(ids)
    for row, key in enumerate(keys):
        if ids[row] or key in in_batch:
            continue
        in_batch.add(key)
        if key not in taken and number_in(key) is None and not (index and index.named(key)):
            ids[row] = key
    return replace(batch, ids=ids)
