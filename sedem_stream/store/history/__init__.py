"""A model's history: its log, kept back to a base state, with every version of its samples.

history.py      how much is kept, and which edits wait for a rebuild
state.py        the record of both
bases.py        which checkpoint it begins from, and which others it keeps
index.py        each sample's place in the log, and its present label
writes.py       each write's time, source and versions, and whether it counts
outcomes.py     what those versions make of the samples under one id
search.py       the samples that hold some words
frozen.py       the index at one moment, for another thread to read
digests.py      whether an input is the one that came before under its id
amendments.py   what an edit adds to the log
sealed.py       the ids of samples that have become part of the base
inventory.py    the samples and the writes that a named checkpoint has learned
numberings.py   whether that checkpoint's numbers are still this history's
choices.py      which writes count after an undo or a rollback
replay.py       a new learner and log from the samples that count: the exact form of every edit
copying.py      the tables that go with them
upgrade.py      a history that an earlier release wrote
"""
