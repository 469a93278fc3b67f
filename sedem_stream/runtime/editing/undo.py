"""Taking writes back, by their source or by their numbers."""

from functools import partial

from sedem_client.results import Receipt
from sedem_stream.features.inputs import Schema
from sedem_stream.runtime.editing.context import WriteContext
from sedem_stream.runtime.requests import Undo
from sedem_stream.store.history.index import SampleIndex
from sedem_stream.store.history.outcomes import DORMANT, VersionKind
from sedem_stream.store.history.selection import WriteSelection, without_source, without_writes
from sedem_stream.store.waiting import WaitingInputs


def undo_source(write: WriteContext, undo: Undo) -> Receipt:
    write.require_history()
    store = write.store
    receipt = apply_selection(write, without_source(write.history, undo.source, force=undo.force))
    first_unsealed = write.index.first_number(write.state.next_number)
    write.pending.effects.append(partial(store.marks.take_back, undo.source, first_unsealed))
    write.pending.change_verdicts(partial(store.referrals.drop_verdicts, undo.source))
    return receipt


def undo_writes(write: WriteContext, undo: Undo) -> Receipt:
    """Take back single writes. An input that a person's feedback had labelled waits again."""
    write.require_history()
    selection = without_writes(write.history, set(undo.writes), force=undo.force)
    unlabelled = [
        version.number
        for version in write.history.versions.by_writes(undo.writes)
        if version.kind == VersionKind.ADDED and selection.outcomes.get(version.number) == DORMANT
    ]
    waiting = write.pending.waiting
    schema = write.learner.snapshot().schema
    receipt = apply_selection(write, selection)
    write.pending.effects.append(partial(write.store.marks.take_back_writes, undo.writes))
    drop_verdicts = partial(write.store.referrals.drop_verdicts_of_writes, undo.writes)
    write.pending.change_verdicts(drop_verdicts)
    write.pending.effects.append(partial(_wait_again, write.index, waiting, unlabelled, schema))
    return receipt


def apply_selection(write: WriteContext, selection: WriteSelection) -> Receipt:
    """Make only the selected writes count, for an undo or a rollback."""
    samples = write.index.numbered(selection.outcomes)
    write.edit_and_learn({sample: selection.outcomes[sample.number] for sample in samples})
    write.record.later_versions += selection.missing_versions(write.record.number)
    write.pending.effects.append(partial(write.history.drop_writes, selection.dropped))
    return write.receipt(edited=len(selection.outcomes))


def _wait_again(
    index: SampleIndex, waiting: WaitingInputs, numbers: list[int], schema: Schema | None
) -> None:
    """Return samples to the waiting inputs, unless another input waits under the id by now."""
    samples = sorted(index.numbered(numbers))
    taken_ids = waiting.arrivals_of([sample.id for sample in samples])
    latest = {sample.id: sample for sample in samples if sample.id not in taken_ids}
    for logged in index.inputs(latest.values()):
        ids = [sample.id for sample in logged.samples]
        waiting.keep(ids, logged.batch.samples, schema)
