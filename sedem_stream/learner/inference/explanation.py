"""The answers that SEDEM's parts give on their own, which the benchmarks' ablations score."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sedem_client.results import Label
from sedem_stream.device import Floats, Ints
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.ensemble import Ensemble


@dataclass(frozen=True)
class Explanation:
    """What each expert, and each part of the routed one, answers for some samples."""

    expert_ids: list[int]
    expert_elbos: Floats
    """`[samples, experts]`."""
    answers: list[list[Label]]
    """For each expert, its answer to every sample."""
    head_only: list[Label]
    """The answer of the routed expert's head alone."""
    selector_only: list[Label]
    """The label of the component with the highest ELBO."""


class _ByPart(NamedTuple):
    """The same for one chunk of samples, with labels as ids and one row for each sample."""

    expert_elbos: Floats
    answers: Ints
    head_only: Ints
    selector_only: Ints


def explain(
    ensemble: Ensemble, chunks: Iterable[Activations], names: dict[int, Label]
) -> Explanation:
    """Ask every part about each chunk of samples, and name the labels by `names`."""
    parts = [_ask_parts(ensemble, samples) for samples in chunks]
    columns = zip(*parts, strict=True)
    whole = _ByPart(*map(np.concatenate, columns))

    def named(labels: Ints) -> list[Label]:
        return [names[label] for label in labels.tolist()]

    return Explanation(
        expert_ids=[expert.id for expert in ensemble.router.table.active_experts],
        expert_elbos=whole.expert_elbos,
        answers=[named(of_one_expert) for of_one_expert in whole.answers.T],
        head_only=named(whole.head_only),
        selector_only=named(whole.selector_only),
    )


def _ask_parts(ensemble: Ensemble, samples: Activations) -> _ByPart:
    router = ensemble.router
    table = router.table
    elbos = router.score(samples).elbos
    by_expert = []
    by_head = []
    for index, (_, components) in enumerate(table.by_owner):
        routing = router.route(samples, elbos, np.full(len(samples), index))
        logits = ensemble.fitted.expert_combiner(routing.scores)
        by_expert.append(table.known_labels[logits.argmax(1)])
        fetch_margins = router.head_margins(table.active_experts[index], samples)
        favourites = components[fetch_margins()[:, components].argmax(1)]
        by_head.append(table.labels[favourites])

    expert_elbos = router.expert_elbos(elbos)
    by_routed_head = np.stack(by_head)[expert_elbos.argmax(1), np.arange(len(samples))]
    by_selector = table.labels[elbos.argmax(1)]
    return _ByPart(expert_elbos, np.stack(by_expert, 1), by_routed_head, by_selector)
