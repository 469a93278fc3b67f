"""The changes of the log that relabel or delete some samples of a history."""

from itertools import groupby

from sedem_client.batch import Batch
from sedem_client.results import Label
from sedem_stream.store.changes import Amend
from sedem_stream.store.history.index import Entry, SampleIndex

# An edit reads this much of its samples' inputs at most, so that it is acknowledged soon. The rest
# of its samples leave the memory and the counts at once, and everything else at the rebuild.
INPUT_ROWS, INPUT_BYTES = 1024, 64 << 20


def deleting(index: SampleIndex, entries: list[Entry]) -> list[Amend]:
    """Those of them that are still learned."""
    return _amending(index, [entry for entry in entries if entry.label is not None], None)


def relabelling(index: SampleIndex, labels: dict[Entry, Label]) -> list[Amend]:
    """Those of them that have another label."""
    into = {entry: label for entry, label in labels.items() if str(label) != entry.label}
    return _amending(index, list(into), into)


def _amending(
    index: SampleIndex, entries: list[Entry], into: dict[Entry, Label] | None
) -> list[Amend]:
    """The latest samples come with their inputs, since the model is likeliest to keep those."""

    def amend(entries: list[Entry], samples: Batch | None) -> Amend:
        numbers, ids = [each.number for each in entries], [each.id for each in entries]
        labels: list[Label] = [str(each.label) for each in entries]
        new = None if into is None else [into[each] for each in entries]
        return Amend(numbers, ids, labels, new, samples)

    entries, read, size = sorted(entries, reverse=True), list[tuple[list[Entry], Batch]](), 0
    for run, change in index.inputs(entries[:INPUT_ROWS]):
        read.append((run, change.samples.take([each.row for each in run])))
        if (size := size + change.samples.nbytes) > INPUT_BYTES:
            break
    amendments, done = [], sum(len(run) for run, _ in read)
    for _, alike in groupby(read, key=lambda pair: pair[1].form):
        runs, batches = zip(*alike, strict=True)
        amendments.append(amend([each for run in runs for each in run], Batch.joined(batches)))
    return amendments + ([amend(entries[done:], None)] if entries[done:] else [])
