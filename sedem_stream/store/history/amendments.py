"""The changes of the log by which a learner follows an edit at once, before any rebuild."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from sedem_client.batch import Batch
from sedem_client.targets import Target, as_known, key_of, labels_in
from sedem_stream.store.changes import Amend, Change, Learn
from sedem_stream.store.history.index import IndexedSample, LoggedSamples, SampleIndex
from sedem_stream.store.history.outcomes import Outcome

# An edit reads at most this much of its samples' inputs, so that it is acknowledged soon. Its other
# samples leave the learner's memory and counts at once, and the rest of the model at the rebuild.
MAX_READ_ROWS = 1024
MAX_READ_BYTES = 64 << 20


def changes_for(index: SampleIndex, outcomes: Mapping[IndexedSample, Outcome]) -> list[Change]:
    """Return the changes that give each sample its outcome: they drop, relabel or revive it."""
    dropped = []
    relabelled = {}
    revived = []
    for sample, (label, is_correction) in outcomes.items():
        if label is None:
            if sample.counts:
                dropped.append(sample)
        elif not sample.counts:
            revived.append(sample)
        elif sample.label != key_of(label) or (is_correction and not sample.is_correction):
            relabelled[sample] = label
    # The learner knows samples by their ids, so one must go before another takes its id.
    return [
        *_amends(index, dropped, None),
        *_amends(index, list(relabelled), relabelled),
        *(_revival(logged, outcomes) for logged in index.inputs(sorted(revived))),
    ]


def _revival(logged: LoggedSamples, outcomes: Mapping[IndexedSample, Outcome]) -> Learn:
    """Make the batch by which the learner learns dormant samples again."""
    labels = []
    corrections = []
    for sample, logged_target in zip(logged.samples, logged.batch.labels, strict=True):
        label, is_correction = outcomes[sample]
        assert label is not None
        # The history may have a label as text, but the log knows whether it was a number.
        logged_labels = {str(each): each for each in labels_in(logged_target)}
        labels.append(as_known(label, logged_labels))
        corrections.append(is_correction)
    return replace(logged.batch, labels=labels, corrections=corrections, is_revival=True)


def _amends(
    index: SampleIndex, samples: list[IndexedSample], into: Mapping[IndexedSample, Target] | None
) -> list[Amend]:
    """Make the changes that relabel samples or, if `into` is None, drop them.

    The latest samples come with their inputs, since the learner is likeliest to hold those.
    """
    samples = sorted(samples, reverse=True)
    read: list[LoggedSamples] = []
    bytes_read = 0
    for logged in index.inputs(samples[:MAX_READ_ROWS]):
        read.append(logged)
        bytes_read += logged.bytes_read
        if bytes_read > MAX_READ_BYTES:
            break

    amends = []
    for _, run in groupby(read, key=lambda logged: logged.batch.samples.form):
        alike = list(run)
        inputs = Batch.joined([logged.batch.samples for logged in alike])
        with_inputs = [sample for logged in alike for sample in logged.samples]
        amends.append(_amend(with_inputs, into, inputs))
    read_count = sum(len(logged.samples) for logged in read)
    if unread := samples[read_count:]:
        amends.append(_amend(unread, into, None))
    return amends


def _amend(
    samples: list[IndexedSample], into: Mapping[IndexedSample, Target] | None, inputs: Batch | None
) -> Amend:
    return Amend(
        numbers=[sample.number for sample in samples],
        ids=[sample.id for sample in samples],
        labels=[sample.label for sample in samples if sample.label is not None],
        into=None if into is None else [into[sample] for sample in samples],
        samples=inputs,
    )
