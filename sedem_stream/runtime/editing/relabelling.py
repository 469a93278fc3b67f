"""Giving samples other labels, and renaming or forgetting a label."""

from functools import partial

from sedem_client.results import Receipt
from sedem_stream.runtime.editing.context import WriteContext, count_changed, in_order
from sedem_stream.runtime.requests import Relabel
from sedem_stream.store.changes import Forget, Rename, apply
from sedem_stream.store.history.outcomes import VersionKind


def relabel(write: WriteContext, request: Relabel) -> Receipt:
    write.require_history()
    ids = request.ids
    labels = write.learner.accept_labels(request.labels, len(ids))
    if request.numbers:
        kind = VersionKind.CHOSEN
        samples = write.listed_samples(ids, request.numbers)
    else:
        kind = VersionKind.RELABELLED
        latest = write.latest_samples(ids)
        samples = [latest.get(id_) for id_ in ids]

    new_labels = {}
    missing = set()
    for id_, sample, label in zip(ids, samples, labels, strict=True):
        if sample:
            new_labels[sample] = label
        else:
            missing.add(id_)
    write.edit_and_learn(write.add_versions(new_labels, kind))

    edited = count_changed(new_labels)
    sealed = write.sealed_ids(ids, missing)
    return write.receipt(
        edited=edited,
        repeated=len(new_labels) - edited,
        unknown_ids=in_order(ids, missing - sealed),
        sealed_ids=in_order(ids, sealed),
    )


def edit_label(write: WriteContext, change: Forget | Rename) -> Receipt:
    # The learner refuses an unknown label, which must happen before the change joins the commit.
    apply(change, write.learner)
    write.pending.changes.append(change)
    into = change.new_label if isinstance(change, Rename) else None
    write.pending.change_verdicts(partial(write.store.referrals.relabel, change.label, into))
    return write.receipt()
