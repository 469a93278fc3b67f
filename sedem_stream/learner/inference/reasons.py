"""Why an answer was given: the nearest learned samples, and the columns that weighed most."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sedem_client.results import Reason, Similar
from sedem_client.targets import Target
from sedem_stream.device import Floats, to_device, to_host
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples

Row = dict[str, Any]

# A long text is shown by its start, so that a reply stays small.
LONGEST_VALUE = 200
# Only a copy of the query has a similarity of 1, so that a caller can tell it from a near one.
MOST_SIMILARITY_OF_ANOTHER = 0.9999


def similar_samples(
    kept: list[Samples], queries: Queries, count: int, column: str, named: Callable[[Any], Target]
) -> list[list[Similar]]:
    """Find the kept samples whose features are nearest to each query's.

    `column` holds their labels, and `named` turns one of its values into what a caller sees.
    """
    squares = torch.cat(
        [torch.cdist(queries.features, each.features) for each in kept], 1
    ).square_()
    # A table's scales settle over its first rows, so even a copy's features may differ a little.
    is_copy = queries.fingerprints[:, None] == np.concatenate([each.fingerprints for each in kept])
    squares.masked_fill_(to_device(is_copy, squares.device), -1e-9)
    closest, places = squares.topk(min(count, squares.shape[1]), largest=False)
    # Of centred points, this is about their cosine.
    similarities = 1 - closest / (squares.mean(1, keepdim=True) + 1e-3)
    similarities = similarities.clamp(0, MOST_SIMILARITY_OF_ANOTHER).masked_fill(closest < 0, 1)
    rows = to_host(places)
    ids = np.concatenate([each.ids for each in kept])[rows]
    labels = np.concatenate([getattr(each, column) for each in kept])[rows]
    return [
        [
            Similar(id_, named(label), similarity)
            for id_, label, similarity in zip(*row, strict=True)
        ]
        for row in zip(ids.tolist(), labels.tolist(), to_host(similarities).tolist(), strict=True)
    ]


def weightiest_columns(
    row: Row, count: int, logits: Callable[[list[Row]], tuple[Floats, int]]
) -> list[Reason]:
    """Answer the row again without each cell in turn (Zeiler and Fergus, 2014).

    `logits` answers some rows, and says which of its columns is the first row's answer.
    """
    filled = [column for column, cell in row.items() if cell is not None]
    variants, answer = logits([row, *(row | {column: None} for column in filled)])
    if variants.shape[1] < 2:
        return []
    odds = variants[:, answer] - np.logaddexp.reduce(np.delete(variants, answer, 1), 1)
    weights = odds[0] - odds[1:]
    order = (-np.abs(weights)).argsort(stable=True)[:count]
    return [
        Reason(filled[place], float(weights[place]), _shown(row[filled[place]])) for place in order
    ]


def _shown(cell: Any) -> str:
    """Write a cell as text. A photo or an embedding has none."""
    if isinstance(cell, bytes | list | np.ndarray):
        return ""
    if isinstance(cell, float):
        return f"{cell:.12g}"
    return str(cell)[:LONGEST_VALUE]
