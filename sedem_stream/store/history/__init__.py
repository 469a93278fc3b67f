"""A model's history: its log, kept back to a base, with every version of its samples' labels.

A model is a function of the writes that count. An edit only changes which writes count, or adds
versions. The learner follows at once but approximately, and a rebuild later makes it exact.

base         The checkpoint that the history begins from. If it is empty, the history is whole.
sealed       A sealed sample is part of the base, and can no longer be edited.
number       A sample's serial number in the history. An id may name several samples.
version      What one write said about one sample's label.
to count     A write counts until an undo or a rollback takes it back ("drops" it).
dormant      A dormant sample has been replaced, forgotten or taken back, and may count again.
stale        A checkpoint is stale if it has learned a sample that has been edited since.
rebuild      Learning the samples that count again, from the last checkpoint that is not stale.

Start with `history.py`. The tables:

state.py        the history's size, its counters, and the rebuild that is due
index.py        each sample's id, place in the log and present label
writes.py       each write's time and source, and whether it counts
versions.py     what each write said about samples
label_edits.py  the renamed and forgotten labels
numberings.py   whether a checkpoint's sample numbers still mean the same samples

Editing and rebuilding:

outcomes.py     the label that follows from a sample's versions
selection.py    which writes count after an undo or a rollback
amendments.py   the changes by which a learner follows an edit at once
replay.py       a rebuild, which uses `frozen.py` and `copying.py`
inventory.py    the samples and the writes that a named checkpoint has learned

Keeping to the capacity:

sealing.py      moving the base forward
bases.py        choosing the base, and the checkpoints to keep
sealed_ids.py   a Bloom filter of the ids of sealed samples
"""
