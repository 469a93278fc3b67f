"""The answers that the model's parts give on their own, for ablations."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sedem_client.results import Label
from sedem_stream.device import Floats, Ids
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.ensemble import Ensemble


@dataclass(frozen=True)
class Explanation:
    expert_ids: list[int]
    expert_elbos: Floats
    """`[samples, experts]`."""
    answers: list[list[Label]]
    """For each expert, its answer to every sample."""
    head_only: list[Label]
    """The routed expert's head alone."""
    selector_only: list[Label]
    """The label of the component with the highest ELBO."""


def explain(
    ensemble: Ensemble, chunks: Iterable[Activations], names: dict[int, Label]
) -> Explanation:
    parts = [_by_part(ensemble, samples) for samples in chunks]
    elbos, answers, heads, selectors = map(np.concatenate, zip(*parts, strict=True))

    def named(labels: Ids) -> list[Label]:
        return [names[label] for label in labels.tolist()]

    expert_ids = [expert.id for expert in ensemble.router.table.serving]
    return Explanation(
        expert_ids, elbos, list(map(named, answers.T)), named(heads), named(selectors)
    )


def _by_part(ensemble: Ensemble, samples: Activations) -> tuple[Floats, Ids, Ids, Ids]:
    """For each row: every expert's ELBO and label; the routed head's label; the selector's."""
    router, combiner = ensemble.router, ensemble.fitted.expert_combiner
    table, scores, blended, by_head = router.table, router.score(samples), [], []
    for place, (_, components) in enumerate(table.by_owner):
        alone = router.route(samples, scores.elbos, np.full(len(samples), place))
        blended.append(table.known[combiner(alone.scores).argmax(1)])
        margins = router.head_margins(table.serving[place], samples)()[:, components]
        by_head.append(table.labels[components[margins.argmax(1)]])
    elbos = router.expert_elbos(scores.elbos)
    heads = np.stack(by_head)[elbos.argmax(1), np.arange(len(samples))]
    return elbos, np.stack(blended, 1), heads, table.labels[scores.elbos.argmax(1)]
