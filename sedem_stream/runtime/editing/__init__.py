"""What each kind of write does to a learner and its history, alike in a daemon and in process.

A write has two stages. First the `Editor` applies it to the learner, and only reads the store.
What the store is to record is gathered in a `PendingCommit`, which then commits it in one
transaction. Until the first change has joined the pending commit, a refusal leaves no trace.

editor.py          chooses the handler for a write
context.py         the steps that the handlers share
commit.py          the pending commit

learning.py        learn
feedback.py        feedback, with `authority.py` to say whose label counts
relabelling.py     relabel, rename and forget
erasing.py         delete, and forget with erase
undo.py            undo
rollback.py        roll back to a named checkpoint
reconfiguring.py   rebuild, and resize the history

origins.py         the keys and the marks that come with samples
staleness.py       the check of `as_of`
"""
