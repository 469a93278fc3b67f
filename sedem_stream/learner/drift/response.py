"""What a verdict of drift does to the model, between two steps."""

import numpy as np

from sedem_stream.learner.drift.monitor import DriftMonitor, NewAnswer, NewLook, Verdict
from sedem_stream.learner.evaluation.evaluator import Evaluator
from sedem_stream.learner.mixture import Mixture

# Drift takes up to about this many of a label's samples to find.
SUSPECT_SAMPLES = 64


def follow(verdict: Verdict, mixture: Mixture, evaluator: Evaluator, monitor: DriftMonitor) -> None:
    label, own = verdict.label, mixture.table.components_of(verdict.label)
    if verdict.drift:
        evaluator.probes.retract(own.tolist())
        mixture.table = mixture.table.with_blend_reset(label)
    opens = verdict.drift == NewLook() and len(own) < mixture.settings.max_looks
    if opens:
        mixture.expand_if_due(has_new_material=True)
    if isinstance(verdict.drift, NewAnswer):
        component = verdict.drift.component
        displaced = int(mixture.table.labels[component])
        _move_component(mixture, component, label)
        mixture.memory = mixture.memory and mixture.memory.without(own, SUSPECT_SAMPLES)
        evaluator.probes.retract([component])
        evaluator.reset_weightings()
        evaluator.due_at = mixture.now
        if displaced not in mixture.table.known:
            monitor.open_window(displaced)
    if verdict.held_back is None:
        return
    mixture.learn_at_once(verdict.held_back, mixture.open_component(label) if opens else None)
    if opens:
        mixture.record("new_look", mixture.table.newest.id, label)


def _move_component(mixture: Mixture, component: int, label: int) -> None:
    table = mixture.table.relabelled(np.array([component]), label)
    mixture.table = table.with_blend_reset(label)
    mixture.record("new_answer", int(table.owners[component]), label)
