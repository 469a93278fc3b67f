"""Feedback: labels for waiting inputs, and new labels for samples that are learned already."""

from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from sedem_client.results import Receipt
from sedem_client.targets import Target
from sedem_stream.runtime.editing.authority import LabelAuthority
from sedem_stream.runtime.editing.context import WriteContext, count_changed
from sedem_stream.runtime.requests import Feedback
from sedem_stream.store.changes import Learn
from sedem_stream.store.history.digests import digests_of
from sedem_stream.store.history.index import IndexedSample
from sedem_stream.store.history.outcomes import VersionKind
from sedem_stream.store.waiting import WaitingInput


@dataclass
class _SortedLabels:
    """A feedback's labels, by what each one does."""

    new_samples: list[Learn] = field(default_factory=list)
    """A batch of one for each waiting input that becomes a sample."""
    by_person: dict[IndexedSample, Target] = field(default_factory=dict)
    by_teacher: dict[IndexedSample, Target] = field(default_factory=dict)
    outranked: int = 0
    """How many of a teacher's labels are ignored, since somebody else has answered."""


def give_feedback(context: WriteContext, feedback: Feedback) -> Receipt:
    learner = context.learner
    labels = learner.read_labels(feedback.labels, len(feedback.ids))
    inputs, learned = _look_up(context, feedback)
    authority = LabelAuthority(feedback, context.record.source, inputs, learned, context.store)
    label_by_id = dict(zip(feedback.ids, labels, strict=True))
    given = _sort_labels(label_by_id, inputs, learned, authority)
    batches = authority.without_outranked(_joined(given.new_samples), learner)
    left_out = len(given.new_samples) - sum(len(batch.labels) for batch in batches)

    # All labels are checked at once, since a refusal must come before the first is learned.
    all_labels = [*given.by_person.values(), *given.by_teacher.values()]
    all_labels += [sample.labels[0] for sample in given.new_samples]
    if all_labels:
        learner.accept_labels(all_labels, len(all_labels))

    outcomes = context.add_versions(given.by_person, VersionKind.RELABELLED)
    outcomes |= context.add_versions(given.by_teacher, VersionKind.ANSWERED)
    context.edit_and_learn(outcomes, batches, is_feedback=True)
    _record_verdicts(context, feedback, authority, label_by_id)
    if inputs:
        arrivals = {waiting.arrival for waiting in inputs.values()}
        context.pending.effects.append(partial(context.pending.waiting.discard, arrivals))

    relabelled = given.by_person | given.by_teacher
    edited = count_changed(relabelled)
    return context.receipt(
        expired_ids=tuple(id_ for id_ in feedback.ids if id_ not in inputs and id_ not in learned),
        edited=edited,
        repeated=len(relabelled) - edited,
        outranked=given.outranked + left_out,
    )


def _look_up(
    context: WriteContext, feedback: Feedback
) -> tuple[dict[str, WaitingInput], dict[str, IndexedSample]]:
    """Return the waiting inputs and the learned samples that a feedback's ids name."""
    inputs = context.pending.waiting.find(feedback.ids, context.max_input_bytes)
    learned = context.latest_samples(feedback.ids)
    if context.has_history:
        learned |= context.index.latest_by_key(set(feedback.ids).intersection(context.keys))
    if feedback.numbers:
        # Each id then reaches only the very input that was listed for review.
        listed = dict(zip(feedback.ids, feedback.numbers, strict=True))
        inputs = {id_: found for id_, found in inputs.items() if found.arrival == listed[id_]}
        learned = {id_: sample for id_, sample in learned.items() if id_ in inputs}
    return inputs, learned


def _sort_labels(
    labels: dict[str, Target],
    inputs: dict[str, WaitingInput],
    learned: dict[str, IndexedSample],
    authority: LabelAuthority,
) -> _SortedLabels:
    given = _SortedLabels()
    for id_, label in labels.items():
        waiting = inputs.get(id_)
        sample = learned.get(id_)
        is_by_person = id_ not in authority.teacher_ids
        # An id that comes again with another input stands for one more sample.
        if waiting and (sample is None or sample.digest != digests_of(waiting.sample)[0]):
            new_sample = Learn(waiting.sample, [label], [id_], corrections=[is_by_person])
            given.new_samples.append(new_sample)
        elif sample is None:
            continue
        elif is_by_person:
            given.by_person[sample] = label
        elif authority.may_teacher_relabel(id_):
            given.by_teacher[sample] = label
        else:
            given.outranked += 1
    return given


def _record_verdicts(
    context: WriteContext, feedback: Feedback, authority: LabelAuthority, labels: dict[str, Target]
) -> None:
    """Have the commit compare the teacher's labels with the answers that the model deferred."""
    referrals = dict(authority.answered_referrals)
    if feedback.disputed:
        referrals |= context.store.referrals.find(feedback.disputed)
    if not referrals:
        return
    teacher_labels = {referral: labels.get(id_) for id_, referral in referrals.items()}
    number = context.record.number if context.is_numbered(feedback) else None
    close = partial(
        context.store.referrals.close,
        teacher_labels,
        context.record.source,
        number,
        context.learner.samples_seen,
    )
    context.pending.change_verdicts(close)


def _joined(samples: list[Learn]) -> list[Learn]:
    """Join each run of samples that have the same form into a batch, in the caller's order."""
    runs = groupby(samples, key=lambda sample: sample.samples.form)
    return [Learn.joined(list(run)) for _, run in runs]
