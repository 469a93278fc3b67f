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


def delete(write: WriteContext, request: Delete) -> Receipt:
    write.require_history()
    ids = request.ids
    pending = write.pending
    with write.store.database.transaction():
        targets = _find_listed(write, request) if request.numbers else _find_named(write, request)
    sealed = write.sealed_ids(ids, targets.missing_ids)
    if request.by_key:
        sealed |= write.history.sealer.sealed_keys_among(ids)
    numbers = [sample.number for sample in targets.samples]
    checkpoints, checkpoint_numbers = _checkpoints_holding(write, targets.whole_ids, numbers)

    _drop_from_learner(write, targets.samples)
    if checkpoint_numbers:
        pending.effects.append(partial(write.index.note_erased, checkpoint_numbers))
    # An id that names nothing may be that of an expired input, which only a new file is rid of.
    if targets.found_count or (targets.missing_ids and pending.waiting.may_hold_expired_inputs()):
        erase_on_commit(write, numbers, targets.arrivals)
        pending.effects.append(partial(write.store.referrals.drop, ids))
    return write.receipt(
        edited=targets.found_count,
        unknown_ids=in_order(ids, targets.missing_ids - sealed),
        sealed_ids=in_order(ids, sealed),
        checkpoints=checkpoints,
    )


def delete_waiting_inputs(write: WriteContext, request: Delete) -> Receipt:
    """Erase waiting inputs, and leave alone the learned samples that have the same ids."""
    write.require_history()
    arrivals = write.pending.waiting.arrivals_of(request.ids)
    if request.numbers:
        listed = set(zip(request.ids, request.numbers, strict=True))
        arrivals = dict(arrivals.items() & listed)
    undone = _undone_samples(write, list(arrivals))
    checkpoints, _ = _checkpoints_holding(write, [], undone)
    if arrivals:
        erase_on_commit(write, undone, arrivals.values())
        write.pending.effects.append(partial(write.store.referrals.drop, list(arrivals)))
    unknown_ids = tuple(id_ for id_ in request.ids if id_ not in arrivals)
    return write.receipt(edited=len(arrivals), unknown_ids=unknown_ids, checkpoints=checkpoints)


def erase_label(write: WriteContext, forget: Forget) -> Receipt:
    """Forget a label, and erase the samples that have it or lost it by becoming dormant."""
    write.require_history()
    history = write.history
    settings = write.learner.settings
    label = read_label(forget.label, settings.max_label_length)
    former = history.versions.dormant_with(label, history.label_edits.counted())
    former |= changed_by_forgetting(history, label)
    samples = sorted({*write.index.with_label(label), *write.index.numbered(former)})
    numbers = [sample.number for sample in _with_dormant(write, samples)]
    checkpoints, _ = _checkpoints_holding(write, [], numbers)

    if settings.multi_label:  # Forgetting a label leaves its samples in such a model.
        _drop_from_learner(write, samples)
    try:
        edit_label(write, forget)
    except NotFound:
        # The learner may have forgotten the label, while the history still has its samples.
        if not samples:
            raise
        write.pending.change_verdicts(partial(write.store.referrals.relabel, label, None))
    if history.is_whole:
        write.pending.effects.append(partial(history.label_edits.drop_forgets, label))
    erase_on_commit(write, numbers)
    return write.receipt(edited=len(samples), checkpoints=checkpoints)


def erase_on_commit(write: WriteContext, numbers: list[int], arrivals: Iterable[int] = ()) -> None:
    """Have the commit erase samples and waiting inputs, and make an erasing rebuild due."""
    write.pending.effects.append(partial(write.history.erase, numbers))
    write.pending.effects.append(partial(write.pending.waiting.discard, set(arrivals)))


def _find_listed(write: WriteContext, request: Delete) -> _Targets:
    """Find the samples that a delete gives by id and number."""
    listed = write.listed_samples(request.ids, request.numbers)
    found = [sample for sample in listed if sample]
    missing = {id_ for id_, sample in zip(request.ids, listed, strict=True) if not sample}
    return _Targets(_with_dormant(write, found), [], missing, len(found), whole_ids=[])


def _find_named(write: WriteContext, request: Delete) -> _Targets:
    """Find all the samples and the waiting inputs under a delete's ids or keys."""
    ids = request.ids
    reached = {id_: write.index.to_delete(id_, is_key=request.by_key) for id_ in ids}
    samples = _with_dormant(write, chain.from_iterable(reached.values()))
    arrivals = write.pending.waiting.arrivals_of(ids)
    missing = {id_ for id_ in ids if not reached[id_] and id_ not in arrivals}
    whole_ids = ids
    if request.by_key:  # A key may also be the id of a sample under another key, which stays.
        whole_ids = [key for key in ids if set(write.index.with_id(key)) <= set(reached[key])]
    return _Targets(samples, list(arrivals.values()), missing, len(ids) - len(missing), whole_ids)


def _with_dormant(write: WriteContext, samples: Iterable[IndexedSample]) -> list[IndexedSample]:
    """Add the dormant samples with the same ids, which an undo could put in their place."""
    found = set(samples)
    for id_ in {sample.id for sample in found}:
        found.update(sample for sample in write.index.with_id(id_) if not sample.counts)
    return sorted(found)


def _undone_samples(write: WriteContext, ids: list[str]) -> list[int]:
    """Return the samples that these waiting inputs were, until their labels were taken back."""
    same_id = chain.from_iterable(write.index.with_id(id_) for id_ in ids)
    dormant = [sample for sample in same_id if not sample.counts]
    labelled = write.history.versions.latest_writes(sample.number for sample in dormant)
    undone = [sample for sample in dormant if sample.number not in labelled]
    inputs = write.pending.waiting.find([sample.id for sample in undone], write.max_input_bytes)
    digests = {id_: digests_of(waiting.sample)[0] for id_, waiting in inputs.items()}
    return [sample.number for sample in undone if digests.get(sample.id) == sample.digest]


def _drop_from_learner(write: WriteContext, samples: list[IndexedSample]) -> None:
    write.apply_changes(amendments.changes_for(write.index, dict.fromkeys(samples, DORMANT)))


def _checkpoints_holding(
    write: WriteContext, ids: list[str], numbers: list[int]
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
    for name, inventory in write.store.inventories():
        held = inventory.numbers_of(ids)
        is_of_this_history = inventory.identity == write.state.identity
        if held or (is_of_this_history and inventory.count_among(numbers)):
            names.append(name)
            if inventory.is_ancestor_of(write.history):
                numbers_of_ids.update(held)
    return tuple(names), sorted(numbers_of_ids)
