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


def undo_source(context: WriteContext, undo: Undo) -> Receipt:
    context.require_history()
    store = context.store
    receipt = apply_selection(
        context, without_source(context.history, undo.source, force=undo.force)
    )
    first_unsealed = context.index.first_number(context.state.next_number)
    context.pending.effects.append(partial(store.marks.take_back, undo.source, first_unsealed))
    context.pending.change_verdicts(partial(store.referrals.drop_verdicts, undo.source))
    return receipt


def undo_writes(context: WriteContext, undo: Undo) -> Receipt:
    """Take back single writes. An input that a person's feedback had labelled waits again."""
    context.require_history()
    selection = without_writes(context.history, set(undo.writes), force=undo.force)
    unlabelled = [
        version.number
        for version in context.history.versions.by_writes(undo.writes)
        if version.kind == VersionKind.ADDED and selection.outcomes.get(version.number) == DORMANT
    ]
    waiting = context.pending.waiting
    schema = context.learner.snapshot().schema
    receipt = apply_selection(context, selection)
    context.pending.effects.append(partial(context.store.marks.take_back_writes, undo.writes))
    drop_verdicts = partial(context.store.referrals.drop_verdicts_of_writes, undo.writes)
    context.pending.change_verdicts(drop_verdicts)
    context.pending.effects.append(partial(_wait_again, context.index, waiting, unlabelled, schema))
    return receipt


def apply_selection(context: WriteContext, selection: WriteSelection) -> Receipt:
    """Make only the selected writes count, for an undo or a rollback."""
    samples = context.index.numbered(selection.outcomes)
    context.edit_and_learn({sample: selection.outcomes[sample.number] for sample in samples})
    context.record.later_versions += selection.missing_versions(context.record.number)
    context.pending.effects.append(partial(context.history.drop_writes, selection.dropped))
    return context.receipt(edited=len(selection.outcomes))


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
