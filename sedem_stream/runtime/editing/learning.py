"""Learning a batch, in which an id that comes again relabels or replaces its earlier sample."""

from sedem_client.results import Receipt
from sedem_stream.errors import Refusal
from sedem_stream.runtime.editing.context import WriteContext, in_order
from sedem_stream.store.changes import Learn
from sedem_stream.store.history.digests import digests_of
from sedem_stream.store.history.outcomes import DORMANT, VersionKind


def learn(context: WriteContext, batch: Learn) -> Receipt:
    ids = [id_ for id_ in batch.ids if id_]
    sealed_ids = in_order(ids, context.history.sealer.sealed_ids_among(ids))
    earlier = context.latest_samples(ids)
    if not earlier:
        context.apply_changes([batch])
        return context.receipt(sealed_ids=sealed_ids)

    # A row with the same input as its id's sample only labels that sample.
    labels = context.learner.accept_labels(batch.labels, len(batch.samples))
    digests = digests_of(batch.samples)
    same_input = {}
    new_rows = []
    for row, id_ in enumerate(batch.ids):
        if id_ in earlier and earlier[id_].digest == digests[row]:
            same_input[earlier[id_]] = labels[row]
        else:
            new_rows.append(row)
    outcomes = context.add_versions(same_input, VersionKind.TAUGHT)
    repeated = len(same_input) - len(outcomes)

    # A row with another input replaces all its id's samples.
    for id_, latest in earlier.items():
        if latest not in same_input:
            outcomes |= {sample: DORMANT for sample in context.index.with_id(id_) if sample.counts}

    try:
        context.edit_and_learn(outcomes, [batch.take(new_rows)] if new_rows else [])
    except Refusal:
        if not context.changes:
            # That message numbers only the new rows. Checking the whole batch raises the same
            # refusal, with the rows numbered as the caller knows them.
            context.accept(batch)
        raise
    return context.receipt(edited=len(earlier) - repeated, repeated=repeated, sealed_ids=sealed_ids)
