"""How a diagnosis of drift changes the model, between two steps."""

import numpy as np

from sedem_stream.device import Ints
from sedem_stream.learner.drift.monitor import ConceptDrift, CovariateShift, Diagnosis, DriftMonitor
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.mixture import Mixture

# Detection lags drift by up to about this many of a label's samples. The value is a judgement.
DETECTION_LAG_SAMPLES = 64


def respond(
    diagnosis: Diagnosis, mixture: Mixture, monitor: DriftMonitor, census: Census
) -> Census:
    """Act on a diagnosis, and learn the samples that were held back for it.

    Returns:
        The labels' counts, which concept drift changes.
    """
    label = diagnosis.label
    serials = diagnosis.serials
    has_room = len(mixture.table.components_of(label)) < mixture.settings.max_looks
    if isinstance(diagnosis.drift, CovariateShift) and has_room:
        _add_component(label, serials, mixture)
        return census

    held_back = serials[mixture.store.components_of(serials) == NONE]
    if isinstance(diagnosis.drift, ConceptDrift):
        census = _relabel_component(diagnosis.drift.component, label, mixture, monitor, census)
    mixture.learn_at_once(held_back)
    return census


def _add_component(label: int, serials: Ints, mixture: Mixture) -> None:
    """Follow covariate shift: learn the samples in a new component, perhaps of a new expert."""
    mixture.expand_if_due(has_new_material=True)
    already_learned = serials[mixture.store.components_of(serials) != NONE]
    mixture.unlearn(already_learned)
    mixture.learn_at_once(serials, mixture.open_component(label))
    mixture.record("new_look", mixture.table.newest.id, label)


def _relabel_component(
    component: int, label: int, mixture: Mixture, monitor: DriftMonitor, census: Census
) -> Census:
    """Follow concept drift: give a component, with its samples, to `label`."""
    old_label = int(mixture.table.labels[component])
    old_components = mixture.table.components_of(label)
    mixture.table = mixture.table.relabelled(np.array([component]), label)
    mixture.record("new_answer", int(mixture.table.owners[component]), label)
    if old_label not in mixture.table.known_labels:
        # Its next samples will show where it has gone.
        monitor.open_window(old_label)

    samples = mixture.store.samples
    mixture.store.update(samples.serials[samples.components == component], labels=label)

    # Until the drift was detected, the label's samples went to its old components. Those may be
    # relabelled next, and would then pass the wrong label on to these samples.
    rows_in_old = np.flatnonzero(np.isin(samples.components, old_components))
    is_misplaced = np.zeros(len(samples), bool)
    is_misplaced[rows_in_old[-DETECTION_LAG_SAMPLES:]] = True
    mixture.discard(is_misplaced)
    monitor.withdraw(samples.serials[is_misplaced])

    scorer = mixture.selector.scorer.gaussians
    assert scorer, "only a linear selector is watched for drift"
    return census.moved(old_label, label, int(scorer.centres.counts[component]))
