"""Giving samples other labels, and renaming or forgetting a label."""

from functools import partial

from sedem_client.results import Receipt
from sedem_stream.runtime.editing.context import WriteContext, count_changed, in_order
from sedem_stream.runtime.requests import Relabel
from sedem_stream.store.changes import Forget, Rename, apply
from sedem_stream.store.history.outcomes import VersionKind


def relabel(context: WriteContext, request: Relabel) -> Receipt:
    context.require_history()
    ids = request.ids
    labels = context.learner.accept_labels(request.labels, len(ids))
    if request.numbers:
        kind = VersionKind.CHOSEN
        samples = context.listed_samples(ids, request.numbers)
    else:
        kind = VersionKind.RELABELLED
        latest = context.latest_samples(ids)
        samples = [latest.get(id_) for id_ in ids]

    new_labels = {}
    missing = set()
    for id_, sample, label in zip(ids, samples, labels, strict=True):
        if sample:
            new_labels[sample] = label
        else:
            missing.add(id_)
    context.edit_and_learn(context.add_versions(new_labels, kind))

    edited = count_changed(new_labels)
    sealed = context.sealed_ids(ids, missing)
    return context.receipt(
        edited=edited,
        repeated=len(new_labels) - edited,
        unknown_ids=in_order(ids, missing - sealed),
        sealed_ids=in_order(ids, sealed),
    )


def edit_label(context: WriteContext, change: Forget | Rename) -> Receipt:
    # The learner refuses an unknown label, which must happen before the change joins the commit.
    apply(change, context.learner)
    context.pending.changes.append(change)
    into = change.new_label if isinstance(change, Rename) else None
    context.pending.change_verdicts(partial(context.store.referrals.relabel, change.label, into))
    return context.receipt()
