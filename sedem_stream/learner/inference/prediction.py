"""Turning a model's probabilities into the `Prediction` that a caller gets."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from sedem_client.results import Label, Prediction
from sedem_client.targets import Target
from sedem_stream.errors import InvalidInput
from sedem_stream.learner import label_sets
from sedem_stream.learner.inference.ensemble import UNREADABLE_SHARE
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.reasons import similar_samples
from sedem_stream.learner.samples.queries import Queries


def predict_chunk(
    model: InferenceModel,
    queries: Queries,
    names: Mapping[int, Label],
    top_k: int,
    false_alarm_rate: float,
    prior: str | None,
    similar: int,
) -> Prediction:
    """Answer some queries, and name the labels by `names`. `Snapshot.predict` has the options."""
    ensemble = model.ensemble
    probabilities, scored, _ = model.answer(queries, prior)
    routing = scored.routing
    is_novel = routing.novelty > model.novelty_threshold(false_alarm_rate)
    is_unreadable = ensemble.are_unreadable(queries)

    ranking = (-probabilities).argsort(stable=True)[:, :top_k]
    top_labels = [
        [names[label] for label in row] for row in ensemble.known_labels[ranking].tolist()
    ]
    rows = np.arange(len(ranking))[:, None]
    top_probabilities = probabilities[rows, ranking].astype(np.float32)

    labels: list[Target]
    if ensemble.calibration:
        is_chosen, confidences = ensemble.calibration.choose(probabilities)
        confidences[is_unreadable] *= UNREADABLE_SHARE
        chosen_sets = label_sets.of_matrix(is_chosen, ensemble.known_labels)
        labels = [label_sets.decode(one_set, names) for one_set in chosen_sets]
    else:
        confidences = top_probabilities[:, 0].copy()
        labels = [row[0] for row in top_labels]

    neighbours = []
    if similar:
        if not model.settings.keeps_memory:
            raise InvalidInput("the model keeps no memory, and so has no similar samples to show")
        is_multi_label = model.settings.multi_label
        neighbours = similar_samples(model.kept, queries, similar, is_multi_label, names)
    return Prediction(
        labels=labels,
        confidences=confidences,
        experts=model.table.by_owner.keys[routing.expert_indices],
        novelty=routing.novelty,
        unknown=is_novel | is_unreadable,
        top_labels=top_labels,
        top_probabilities=top_probabilities,
        similar=neighbours,
        taught=model.are_taught(queries),
    )


def join_predictions(parts: list[Prediction]) -> Prediction:
    """Put the predictions of consecutive chunks together."""
    if len(parts) == 1:
        return parts[0]
    columns: dict[str, Any] = {}
    for name, first in vars(parts[0]).items():
        values = [getattr(part, name) for part in parts]
        columns[name] = list(chain(*values)) if isinstance(first, list) else np.concatenate(values)
    return Prediction(**columns)
