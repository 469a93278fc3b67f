"""What a verdict of drift does to the model, between two steps."""

import numpy as np

from sedem_stream.learner.drift.monitor import DriftMonitor, NewAnswer, NewLook
from sedem_stream.learner.evaluation.evaluator import Evaluator
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.mixture import Mixture


def follow(
    verdict: NewLook | NewAnswer, mixture: Mixture, evaluator: Evaluator, monitor: DriftMonitor
) -> None:
    evaluator.probes.retract(mixture.table.components_of(verdict.label).tolist())
    mixture.table = mixture.table.with_blend_reset(verdict.label)
    match verdict:
        case NewLook(label, features):
            _add_look(mixture, label, Activations(features))
        case NewAnswer(label, component):
            displaced = int(mixture.table.labels[component])
            _move_component(mixture, component, label)
            evaluator.probes.retract([component])
            evaluator.due_at = mixture.now
            if displaced not in mixture.table.known:
                monitor.open_window(displaced)


def _add_look(mixture: Mixture, label: int, samples: Activations) -> None:
    if len(mixture.table.components_of(label)) >= mixture.settings.max_looks:
        return
    mixture.expand_if_due(has_new_material=True)
    whitened = mixture.router.score(samples).whitened
    mixture.train(samples, whitened, np.full(len(samples), mixture.open_component(label)))
    mixture.record("new_look", mixture.table.newest.id, label)


def _move_component(mixture: Mixture, component: int, label: int) -> None:
    table = mixture.table.relabelled(np.array([component]), label)
    mixture.table = table.with_blend_reset(label)
    mixture.record("new_answer", int(table.owners[component]), label)
