from sedem_stream.ingest import ReadOptions, open_source


def batches_of(path, purpose="learn", **choices):
    with open_source(path, ReadOptions(purpose, **choices)) as source:
        return list(source.batches())


def read(path, purpose="learn", **choices):
    """A file's inputs, labels and ids."""
    batches = batches_of(path, purpose, **choices)
    x = [row.tolist() if hasattr(row, "tolist") else row for batch in batches for row in batch.x]
    return x, [y for b in batches for y in b.labels], [id_ for b in batches for id_ in b.ids]
