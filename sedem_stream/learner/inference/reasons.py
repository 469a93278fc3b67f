"""Why an answer was given: the nearest learned samples, and the columns that weighed most."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from scipy.special import logit

from sedem_client.results import Label, Reason, Similar
from sedem_stream.device import Floats, to_device, to_host
from sedem_stream.learner import label_sets
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples

Row = dict[str, Any]

# A long text is shown by its first characters, so that a reply stays small.
MOST_CHARACTERS_SHOWN = 200
# Only a duplicate of the query has a similarity of 1, so that a caller can tell it from a near one.
MOST_SIMILARITY_OF_ANOTHER = 0.9999
# A duplicate gets this squared distance, which ranks it first and marks it.
DUPLICATE_MARK = -1e-9
# A probability is kept this far from 0 and 1, so that its log odds are finite.
LEAST_PROBABILITY = 1e-6


def similar_samples(
    kept: list[Samples],
    queries: Queries,
    count: int,
    is_multi_label: bool,
    names: Mapping[int, Label],
) -> list[list[Similar]]:
    """Find the `count` kept samples whose features are nearest to each query's."""
    distances = torch.cat([torch.cdist(queries.features, part.features) for part in kept], 1)
    squares = distances.square_()
    # A table's scales settle over its first rows, so even a duplicate's features may differ.
    fingerprints = np.concatenate([part.fingerprints for part in kept])
    is_duplicate = queries.fingerprints[:, None] == fingerprints
    squares.masked_fill_(to_device(is_duplicate, squares.device), DUPLICATE_MARK)
    nearest_squares, nearest = squares.topk(min(count, squares.shape[1]), largest=False)

    # For centred points, this is about their cosine.
    similarities = 1 - nearest_squares / (squares.mean(1, keepdim=True) + 1e-3)
    similarities = similarities.clamp(0, MOST_SIMILARITY_OF_ANOTHER)
    similarities = similarities.masked_fill(nearest_squares < 0, 1)

    ids = np.concatenate([part.ids for part in kept])
    labels = np.concatenate([part.label_sets if is_multi_label else part.labels for part in kept])
    results = []
    for rows, values in zip(to_host(nearest), to_host(similarities).tolist(), strict=True):
        targets = [label_sets.decode(label, names) for label in labels[rows].tolist()]
        results.append(list(map(Similar, ids[rows].tolist(), targets, values)))
    return results


def weightiest_columns(
    row: Row, label: int, count: int, is_multi_label: bool, predict: Callable[[list[Row]], Floats]
) -> list[Reason]:
    """Find the `count` cells without which a label's log odds would change most.

    This is occlusion (Zeiler and Fergus, 2014). `predict` gives the probabilities of some rows,
    and `label` is one of its columns.
    """
    filled = [column for column, cell in row.items() if cell is not None]
    occluded = [row | {column: None} for column in filled]
    probabilities = predict([row, *occluded])
    if probabilities.shape[1] < 2 and not is_multi_label:
        return []
    log_odds = _log_odds(probabilities, label, is_multi_label)
    weights = log_odds[0] - log_odds[1:]
    reasons = []
    for index in (-np.abs(weights)).argsort(stable=True)[:count]:
        column = filled[index]
        reasons.append(Reason(column, float(weights[index]), _as_text(row[column])))
    return reasons


def _log_odds(probabilities: Floats, label: int, is_multi_label: bool) -> Floats:
    """Compute each row's log odds of a label, against the other labels or against its absence."""
    if is_multi_label:
        return logit(probabilities[:, label].clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
    logs = np.log(probabilities)
    return logs[:, label] - np.logaddexp.reduce(np.delete(logs, label, 1), 1)


def _as_text(cell: Any) -> str:
    """Write a cell as text. A photo or an embedding gives an empty string."""
    if isinstance(cell, bytes | list | np.ndarray):
        return ""
    if isinstance(cell, float):
        return f"{cell:.12g}"
    return str(cell)[:MOST_CHARACTERS_SHOWN]
