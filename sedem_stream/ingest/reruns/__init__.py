"""Teaching a file again, so that only what has changed in it changes in the model.

The model keeps a mark of each row that it has taken (`marking`). `editions` finds the earlier files
that this one continues, and `changes` compares their marks with this one's.
"""
