"""Deleting samples, waiting inputs and labels for good. The next rebuild removes every trace."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

from sedem_client.results import Receipt
from sedem_stream.errors import NotFound
from sedem_stream.features.inputs.labels import read_label
from sedem_stream.runtime.editing.context import WriteContext, in_order
from sedem_stream.runtime.editing.relabelling import edit_label
from sedem_stream.runtime.requests import Delete
from sedem_stream.store.changes import Forget
from sedem_stream.store.history import amendments
from sedem_stream.store.history.digests import digests_of
from sedem_stream.store.history.index import IndexedSample
from sedem_stream.store.history.outcomes import DORMANT
from sedem_stream.store.history.selection import changed_by_forgetting


@dataclass(frozen=True)
class _Targets:
    """What a delete has found."""

    samples: list[IndexedSample]
    arrivals: list[int]
    """The arrival numbers of the waiting inputs."""
    missing_ids: set[str]
    found_count: int
    """How many of the caller's ids named something."""
    whole_ids: list[str]
    """The ids all of whose samples are to go, even those that only a checkpoint still has."""


def delete(context: WriteContext, request: Delete) -> Receipt:
    context.require_history()
    ids = request.ids
    pending = context.pending
    with context.store.database.transaction():
        targets = (
            _find_listed(context, request) if request.numbers else _find_named(context, request)
        )
    sealed = context.sealed_ids(ids, targets.missing_ids)
    if request.by_key:
        sealed |= context.history.sealer.sealed_keys_among(ids)
    numbers = [sample.number for sample in targets.samples]
    checkpoints, checkpoint_numbers = _checkpoints_holding(context, targets.whole_ids, numbers)

    _drop_from_learner(context, targets.samples)
    if checkpoint_numbers:
        pending.effects.append(partial(context.index.note_erased, checkpoint_numbers))
    # An id that names nothing may be that of an expired input, which only a new file is rid of.
    if targets.found_count or (targets.missing_ids and pending.waiting.may_hold_expired_inputs()):
        erase_on_commit(context, numbers, targets.arrivals)
        pending.effects.append(partial(context.store.referrals.drop, ids))
    return context.receipt(
        edited=targets.found_count,
        unknown_ids=in_order(ids, targets.missing_ids - sealed),
        sealed_ids=in_order(ids, sealed),
        checkpoints=checkpoints,
    )


def delete_waiting_inputs(context: WriteContext, request: Delete) -> Receipt:
    """Erase waiting inputs, and leave alone the learned samples that have the same ids."""
    context.require_history()
    arrivals = context.pending.waiting.arrivals_of(request.ids)
    if request.numbers:
        listed = set(zip(request.ids, request.numbers, strict=True))
        arrivals = dict(arrivals.items() & listed)
    undone = _undone_samples(context, list(arrivals))
    checkpoints, _ = _checkpoints_holding(context, [], undone)
    if arrivals:
        erase_on_commit(context, undone, arrivals.values())
        context.pending.effects.append(partial(context.store.referrals.drop, list(arrivals)))
    unknown_ids = tuple(id_ for id_ in request.ids if id_ not in arrivals)
    return context.receipt(edited=len(arrivals), unknown_ids=unknown_ids, checkpoints=checkpoints)


def erase_label(context: WriteContext, forget: Forget) -> Receipt:
    """Forget a label, and erase the samples that have it or lost it by becoming dormant."""
    context.require_history()
    history = context.history
    settings = context.learner.settings
    label = read_label(forget.label, settings.max_label_length)
    former = history.versions.dormant_with(label, history.label_edits.counted())
    former |= changed_by_forgetting(history, label)
    samples = sorted({*context.index.with_label(label), *context.index.numbered(former)})
    numbers = [sample.number for sample in _with_dormant(context, samples)]
    checkpoints, _ = _checkpoints_holding(context, [], numbers)

    if settings.multi_label:  # Forgetting a label leaves its samples in such a model.
        _drop_from_learner(context, samples)
    try:
        edit_label(context, forget)
    except NotFound:
        # The learner may have forgotten the label, while the history still has its samples.
        if not samples:
            raise
        context.pending.change_verdicts(partial(context.store.referrals.relabel, label, None))
    if history.is_whole:
        context.pending.effects.append(partial(history.label_edits.drop_forgets, label))
    erase_on_commit(context, numbers)
    return context.receipt(edited=len(samples), checkpoints=checkpoints)


def erase_on_commit(
    context: WriteContext, numbers: list[int], arrivals: Iterable[int] = ()
) -> None:
    """Have the commit erase samples and waiting inputs, and make an erasing rebuild due."""
    context.pending.effects.append(partial(context.history.erase, numbers))
    context.pending.effects.append(partial(context.pending.waiting.discard, set(arrivals)))


def _find_listed(context: WriteContext, request: Delete) -> _Targets:
    """Find the samples that a delete gives by id and number."""
    listed = context.listed_samples(request.ids, request.numbers)
    found = [sample for sample in listed if sample]
    missing = {id_ for id_, sample in zip(request.ids, listed, strict=True) if not sample}
    return _Targets(_with_dormant(context, found), [], missing, len(found), whole_ids=[])


def _find_named(context: WriteContext, request: Delete) -> _Targets:
    """Find all the samples and the waiting inputs under a delete's ids or keys."""
    ids = request.ids
    reached = {id_: context.index.to_delete(id_, is_key=request.by_key) for id_ in ids}
    samples = _with_dormant(context, chain.from_iterable(reached.values()))
    arrivals = context.pending.waiting.arrivals_of(ids)
    missing = {id_ for id_ in ids if not reached[id_] and id_ not in arrivals}
    whole_ids = ids
    if request.by_key:  # A key may also be the id of a sample under another key, which stays.
        whole_ids = [key for key in ids if set(context.index.with_id(key)) <= set(reached[key])]
    return _Targets(samples, list(arrivals.values()), missing, len(ids) - len(missing), whole_ids)


def _with_dormant(context: WriteContext, samples: Iterable[IndexedSample]) -> list[IndexedSample]:
    """Add the dormant samples with the same ids, which an undo could put in their place."""
    found = set(samples)
    for id_ in {sample.id for sample in found}:
        found.update(sample for sample in context.index.with_id(id_) if not sample.counts)
    return sorted(found)


def _undone_samples(context: WriteContext, ids: list[str]) -> list[int]:
    """Return the samples that these waiting inputs were, until their labels were taken back."""
    same_id = chain.from_iterable(context.index.with_id(id_) for id_ in ids)
    dormant = [sample for sample in same_id if not sample.counts]
    labelled = context.history.versions.latest_writes(sample.number for sample in dormant)
    undone = [sample for sample in dormant if sample.number not in labelled]
    inputs = context.pending.waiting.find([sample.id for sample in undone], context.max_input_bytes)
    digests = {id_: digests_of(waiting.sample)[0] for id_, waiting in inputs.items()}
    return [sample.number for sample in undone if digests.get(sample.id) == sample.digest]


def _drop_from_learner(context: WriteContext, samples: list[IndexedSample]) -> None:
    context.apply_changes(amendments.changes_for(context.index, dict.fromkeys(samples, DORMANT)))


def _checkpoints_holding(
    context: WriteContext, ids: list[str], numbers: list[int]
) -> tuple[tuple[str, ...], list[int]]:
    """Find the named checkpoints that hold a sample with any of these ids or numbers.

    Returns:
        The checkpoints' names, and the numbers that the ids have in them. Some of those numbers
        may have left the history.
    """
    if not (ids or numbers):
        return (), []
    names = []
    numbers_of_ids = set()
    for name, inventory in context.store.inventories():
        held = inventory.numbers_of(ids)
        is_of_this_history = inventory.identity == context.state.identity
        if held or (is_of_this_history and inventory.count_among(numbers)):
            names.append(name)
            if inventory.is_ancestor_of(context.history):
                numbers_of_ids.update(held)
    return tuple(names), sorted(numbers_of_ids)
