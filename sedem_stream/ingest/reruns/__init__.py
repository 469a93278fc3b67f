"""Teaching a file again, so that only what has changed in it changes in the model.

The model keeps a mark of each row that it has learned (`marking`). `editions` finds the earlier
files that this one is an edition of, by the statistics in `sequences`. `pairing` matches their rows
with this file's, `changes` says what has become of each row, and `rerun` makes the batches.
"""
