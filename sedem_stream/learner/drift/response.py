"""What a verdict of drift does to the model, between two steps."""

import numpy as np

from sedem_stream.learner.drift.monitor import DriftMonitor, NewAnswer, NewLook, Verdict
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.mixture import Mixture

# Drift takes up to about this many of a label's samples to find.
SUSPECT_SAMPLES = 64


def follow(verdict: Verdict, mixture: Mixture, monitor: DriftMonitor, census: Census) -> Census:
    """Act on a verdict, and learn the samples that waited for it. Return the labels' new counts."""
    label, serials = verdict.label, verdict.serials
    looks = len(mixture.table.components_of(label))
    if verdict.drift == NewLook() and looks < mixture.settings.max_looks:
        mixture.expand_if_due(has_new_material=True)
        mixture.unlearn(serials[mixture.store.components_of(serials) != NONE])
        mixture.learn_at_once(serials, mixture.open_component(label))
        mixture.record("new_look", mixture.table.newest.id, label)
        return census
    held_back = serials[mixture.store.components_of(serials) == NONE]
    if isinstance(verdict.drift, NewAnswer):
        census = _take_over(verdict.drift.component, label, mixture, monitor, census)
    mixture.learn_at_once(held_back)
    return census


def _take_over(
    component: int, label: int, mixture: Mixture, monitor: DriftMonitor, census: Census
) -> Census:
    """Give a component, with its samples, to another label."""
    displaced = int(mixture.table.labels[component])
    own = mixture.table.components_of(label)
    mixture.table = mixture.table.relabelled(np.array([component]), label)
    mixture.record("new_answer", int(mixture.table.owners[component]), label)
    if displaced not in mixture.table.known:
        monitor.open_window(displaced)

    # The label's latest samples went to its old components, which may change hands too.
    samples = mixture.store.samples
    is_suspect = np.zeros(len(samples), bool)
    is_suspect[np.flatnonzero(np.isin(samples.components, own))[-SUSPECT_SAMPLES:]] = True
    mixture.store.update(samples.serials[samples.components == component], labels=label)
    mixture.discard(is_suspect)
    monitor.withdraw(samples.serials[is_suspect])

    gaussians = mixture.selector.scorer.gaussians
    assert gaussians, "only a linear selector is watched for drift"
    return census.moved(displaced, label, int(gaussians.centres.counts[component]))
