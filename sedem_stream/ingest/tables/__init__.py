"""Tables of any format, as batches.

`records` reads a format's raw cells, `profile` sums up each column, and `features` chooses from
that how to read it. `table` takes a file or a pipe through the three.
"""
