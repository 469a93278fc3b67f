"""Why an answer was given: the nearest learned samples, and the columns that weighed most."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sedem_client.results import Label, Reason, Similar
from sedem_stream.device import Floats
from sedem_stream.errors import InvalidInput
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.ensemble import Ensemble
from sedem_stream.learner.memory.neighbours import nearest

Row = dict[str, Any]


def similar_samples(
    ensemble: Ensemble, samples: Activations, count: int, names: dict[int, Label]
) -> list[list[Similar]]:
    if not ensemble.indexes:
        raise InvalidInput("the model keeps no memory, and so has no similar samples to show")
    if not (indexes := [index for index in ensemble.indexes if len(index.memory)]):
        return [[] for _ in range(len(samples))]
    ids, components, similarities = nearest(indexes, samples.features, count)
    labels = ensemble.router.table.labels[components]
    return [
        [
            Similar(id_, names[label], similarity)
            for id_, label, similarity in zip(*row, strict=True)
        ]
        for row in zip(ids.tolist(), labels.tolist(), similarities.tolist(), strict=True)
    ]


def weightiest_columns(row: Row, count: int, logits: Callable[[list[Row]], Floats]) -> list[Reason]:
    """By occlusion (Zeiler and Fergus, 2014): the row is answered again without each cell."""
    filled = [column for column, cell in row.items() if cell is not None]
    variants = logits([row, *(row | {column: None} for column in filled)])
    if variants.shape[1] < 2:
        return []
    answer = variants[0].argmax()
    odds = variants[:, answer] - np.logaddexp.reduce(np.delete(variants, answer, 1), 1)
    weights = odds[0] - odds[1:]
    order = (-np.abs(weights)).argsort(stable=True)[:count]
    return [Reason(filled[place], float(weights[place])) for place in order]
