"""The two numbers that the drift monitor measures for every sample, before it is learned."""

import numpy as np
from torch import Tensor

from sedem_stream.device import Floats, Ints, Later, take, to_device, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.selectors.linear_scorer import LinearScorer


def distance_ratios(
    elbos: Floats, own: Ints, table: ComponentTable, scorer: LinearScorer
) -> Floats:
    """Measure how badly each sample fits its label, from 0 to 1.

    The ratio is d / (d + d'), where d is the sample's distance from its own component, and d' that
    from the nearest component of another label. The distances are negative ELBOs.

    Args:
        elbos: `[samples, components]`.
        own: `[samples]`. Each sample's best component of its label. With NONE, its ratio is
            meaningless.
        table: The model's components.
        scorer: The selector that gave `elbos`.
    """
    own_elbos = elbos[np.arange(len(own)), own]
    distances = np.where(own == NONE, 1, np.maximum(-own_elbos, 1))
    is_same_label = table.labels == table.labels[own, None]
    rival_elbos = np.where(is_same_label, -np.inf, elbos).max(1)
    rival_distances = np.maximum(-rival_elbos, 1)
    has_rival = rival_distances < np.inf
    rival_distances = np.where(has_rival, rival_distances, scorer.default_rival_distance(distances))
    return distances / (distances + rival_distances)


def shared_shifts(whitened: Tensor, own: Ints, labels: Ints, scorer: LinearScorer) -> Later[Floats]:
    """Measure how far each sample shifts together with its label's other samples in the step.

    That is the mean product of its residual with theirs. It is about zero for independent samples,
    and positive in a time series. A sample that is its label's only one gets zero.

    Args:
        whitened: `[samples, width]`.
        own: `[samples]`. Each sample's best component of its label, or NONE.
        labels: `[samples]`.
        scorer: The selector that whitened the samples.
    """
    centres = scorer.centres
    residuals = take(centres.means, np.maximum(own, 0)).sub_(whitened)
    distinct, label_indices, counts = np.unique(labels, return_inverse=True, return_counts=True)
    is_member = (distinct[:, None] == labels).astype(np.float32)
    label_sums = to_device(is_member, whitened.device) @ residuals
    sums_of_others = take(label_sums, label_indices).sub_(residuals)
    fetch_products = to_host_later(sums_of_others.mul_(residuals).sum(1))
    others = counts[label_indices] - 1

    def shifts() -> Floats:
        mean_products = fetch_products() / np.maximum(others, 1)
        # The error of a component's mean is common to its residuals, and would pass for a shift.
        return np.where(others > 0, mean_products - centres.mean_errors[own], 0)

    return shifts
