"""Tying a write's keys or marks to the samples that it has added or found.

A key, such as a Kafka message's, may have any number of samples, which are erased with it. A mark
identifies a row of a file (see `store/marks.py`).
"""

from dataclasses import replace
from functools import partial

from sedem_client.marks import ERASED, MARK, UNNUMBERED, Marks
from sedem_stream.runtime.editing.context import WriteContext
from sedem_stream.runtime.requests import Feedback
from sedem_stream.store.automatic_ids import automatic_number
from sedem_stream.store.changes import Learn


def with_keys_as_ids(context: WriteContext, batch: Learn) -> Learn:
    """Give each sample that has no id its key as one, unless another sample has that id."""
    if not context.keys:
        return batch
    ids = list(batch.ids or [""] * len(context.keys))
    in_batch = set(ids)
    for row, key in enumerate(context.keys):
        if not ids[row] and key not in in_batch:
            in_batch.add(key)
            if _is_free_id(context, key):
                ids[row] = key
    return replace(batch, ids=ids)


def record(context: WriteContext, action: Learn | Feedback) -> None:
    """Have the commit store the keys or the marks of a write that has been applied."""
    effects = context.pending.effects
    if context.keys and context.has_history:
        keys = list(zip(_sample_numbers(context, action), context.keys, strict=True))
        effects.append(partial(context.index.set_keys, keys))
    if context.marks:
        numbers = _marked_numbers(context, action, context.marks)
        add = context.store.marks.add
        effects.append(
            partial(add, context.marks, context.record.source, numbers, context.record.number)
        )


def _is_free_id(context: WriteContext, id_: str) -> bool:
    if id_ in context.pending.ids or automatic_number(id_) is not None:
        return False
    return not (context.has_history and context.index.with_id(id_))


def _marked_numbers(context: WriteContext, action: Learn | Feedback, marks: Marks) -> list[int]:
    """Return the sample number to store with each mark."""
    if not (action.labels and context.has_history):
        number = ERASED if marks.erased else UNNUMBERED
        return [number] * (len(marks.digests) // MARK.itemsize)
    numbers = _sample_numbers(context, action)
    for row, id_ in enumerate(action.ids):
        # A row that replaces a sample under its automatic id is known by that id's number.
        replaced = automatic_number(id_)
        if replaced is not None and context.index.with_id(id_):
            numbers[row] = replaced
    return numbers


def _sample_numbers(context: WriteContext, action: Learn | Feedback) -> list[int]:
    """Return the number of the sample that each row has added or has found."""
    number_by_id = {}
    without_id = []
    for change in context.changes:
        if isinstance(change, Learn) and not change.is_revival:
            added_ids = change.ids or [""] * len(change.numbers)
            for id_, number in zip(added_ids, change.numbers, strict=True):
                if id_:
                    number_by_id[id_] = number
                else:
                    without_id.append(number)

    ids = action.ids or [""] * len(action.labels)
    found = context.latest_samples([id_ for id_ in ids if id_ and id_ not in number_by_id])
    number_by_id |= {id_: sample.number for id_, sample in found.items()}
    in_order = iter(without_id)
    return [number_by_id.get(id_, UNNUMBERED) if id_ else next(in_order) for id_ in ids]
