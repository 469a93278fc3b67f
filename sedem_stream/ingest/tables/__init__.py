"""Tables of any format, as batches.

`table` takes a file or a pipe through three stages:

1. `records` reads a format's raw cells, with `lines`, `header`, `workbooks`, `parquet` and
   `fasttext`.
2. `profile` sums up what each column holds, by the types in `cells` and `dates`.
3. `inputs` chooses from the profile how each column is read, with the `*_columns` modules, and
   refuses what `checks` finds ambiguous.

The labels are read by `label_column`, and the ids by `id_column`.
"""
