"""The changes of the log by which a learner follows an edit at once, until a rebuild is exact."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import groupby

from sedem_client.batch import Batch
from sedem_client.targets import Target, as_known, key_of, labels_in
from sedem_stream.store.changes import Amend, Change, Learn
from sedem_stream.store.history.index import Entry, Run, SampleIndex
from sedem_stream.store.history.outcomes import Outcome

# An edit reads this much of its samples' inputs at most, so that it is acknowledged soon. The rest
# of its samples leave the memory and the counts at once, and everything else at the rebuild.
INPUT_ROWS, INPUT_BYTES = 1024, 64 << 20


def changes_for(index: SampleIndex, outcomes: Mapping[Entry, Outcome]) -> list[Change]:
    """Return what gives each sample its outcome, by dropping, relabelling or learning it."""
    dropped, relabelled, revived = [], {}, []
    for entry, (label, is_correction) in outcomes.items():
        if label is None:
            if entry.label is not None:
                dropped.append(entry)
        elif entry.label is None:
            revived.append(entry)
        elif entry.label != key_of(label) or (is_correction and not entry.is_correction):
            relabelled[entry] = label
    # The learner knows samples by their ids, so one must go before another takes its id.
    return [
        *_amending(index, dropped, None),
        *_amending(index, list(relabelled), relabelled),
        *(_reviving(run, outcomes) for run in index.inputs(sorted(revived))),
    ]


def _reviving(run: Run, outcomes: Mapping[Entry, Outcome]) -> Learn:
    labels, corrections = [], []
    for entry, logged in zip(run.entries, run.taken.labels, strict=True):
        label, is_correction = outcomes[entry]
        assert label is not None
        # The history may have a label as text, but the log knows whether it was a number.
        labels.append(as_known(label, {str(each): each for each in labels_in(logged)}))
        corrections.append(is_correction)
    return replace(run.taken, labels=labels, corrections=corrections, is_revival=True)


def _amending(
    index: SampleIndex, entries: list[Entry], into: Mapping[Entry, Target] | None
) -> list[Amend]:
    """The latest samples come with their inputs, since the model is likeliest to keep those."""

    def amend(entries: list[Entry], samples: Batch | None) -> Amend:
        numbers, ids = [each.number for each in entries], [each.id for each in entries]
        labels: list[Target] = [each.label for each in entries if each.label is not None]
        new = None if into is None else [into[each] for each in entries]
        return Amend(numbers, ids, labels, new, samples)

    entries = sorted(entries, reverse=True)
    read: list[Run] = []
    for run in index.inputs(entries[:INPUT_ROWS]):
        read.append(run)
        if sum(each.bytes_read for each in read) > INPUT_BYTES:
            break
    amendments = []
    for _, group in groupby(read, key=lambda run: run.taken.samples.form):
        runs = list(group)
        samples = Batch.joined([run.taken.samples for run in runs])
        amendments.append(amend([each for run in runs for each in run.entries], samples))
    unread = entries[sum(len(run.entries) for run in read) :]
    return amendments + ([amend(unread, None)] if unread else [])
