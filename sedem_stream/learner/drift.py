"""Drift: a label stops fitting its components, because its look or the right answer has changed.

For each label, river's ADWIN watches how far its samples lie from it, relative to the nearest
rival label. That also moves when the model does, so an alarm only starts an inquiry: the label's
next samples are gathered, and where their mean lies decides what, if anything, has happened.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

import numpy as np
import torch
from river.drift import ADWIN
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids, take, to_device, to_host
from sedem_stream.learner.diagnosis import LANDED, Evidence, commonest
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.state import stored

# Samples of its label that an inquiry gathers before it concludes.
EVIDENCE_ROWS = 32
# ADWIN cannot be stored, so it is rebuilt from this many of its inputs at most.
HISTORY = 256
# Its bound has a term meant for inputs near 1, which this scale makes negligible.
MISFIT_SCALE = 10_000
# Independent samples stray with their neighbours half of the time. A label whose samples do so this
# often has no settled looks to keep apart, and one component with a recent mean follows it better.
WANDERING = 0.75
# A component keeps its label if, during an inquiry, it wins this many samples that bear it.
CONFIRMATIONS = 6


@dataclass(frozen=True)
class NewLook:
    label: int
    features: Tensor


@dataclass(frozen=True)
class NewAnswer:
    label: int
    component: int


@stored
@dataclass
class Alarm:
    history: list[int] = field(default_factory=list)
    strays: list[float] = field(default_factory=list)
    """The squared shift that each recent sample shared with its label's others in the step."""

    def __post_init__(self) -> None:
        self._detector = ADWIN(clock=8)
        for misfit in self.history:
            self._detector.update(misfit)

    @property
    def wanders(self) -> bool:
        return sum(stray > 0 for stray in self.strays) > WANDERING * len(self.strays)

    def rings(self, misfit: int, stray: float) -> bool:
        """Whether the misfit has risen."""
        self.strays.append(stray)
        del self.strays[:-HISTORY]
        if len(self.history) == HISTORY:
            self._restart(self.history[HISTORY // 2 :])
        self.history.append(misfit)
        self._detector.update(misfit)
        if not self._detector.drift_detected:
            return False
        risen = self._detector.estimation > sum(self.history) / len(self.history)
        # After a fall, the inputs since are the baseline against which a rise will show.
        self._restart([] if risen else self.history[-int(self._detector.width) :])
        return bool(risen)

    def _restart(self, history: list[int]) -> None:
        self.history = history
        self.__post_init__()


@stored
@dataclass
class Inquiry:
    began: int
    features: list[Tensor] = field(default_factory=list)


@stored
@dataclass
class DriftWatch:
    alarms: dict[int, Alarm] = field(default_factory=dict)
    inquiries: dict[int, Inquiry] = field(default_factory=dict)
    confirmed: dict[int, list[int]] = field(default_factory=dict)
    """For each component, the latest steps in which it won a sample that bore its label."""
    steps: int = 0

    def watch(
        self,
        features: Tensor,
        labels: Ids,
        scores: Scores,
        roster: Roster,
        decoders: Decoders,
        at_least: int,
    ) -> int:
        """Watch samples that `decoders` scored before learning them, and return how many.

        An alarm ends the watch once it has seen `at_least`, so that drift spoils few samples.
        """
        homes = roster.best_own(labels, scores.elbos)
        misfits = _misfits(scores.elbos, homes, roster, decoders).tolist()
        strays = _strays(scores.whitened, homes, labels, decoders).tolist()
        self.steps += 1
        watched = len(labels)
        for row, (label, home) in enumerate(zip(labels.tolist(), homes.tolist(), strict=True)):
            if row == watched:
                break
            if label in self.inquiries:
                self.inquiries[label].features.append(features[row].clone())
            elif home != NONE:
                if label not in self.alarms:
                    self.alarms[label] = Alarm()
                if self.alarms[label].rings(round(MISFIT_SCALE * misfits[row]), strays[row]):
                    self.inquire(label)
                    watched = min(watched, max(row + 1, at_least))
        winners = scores.elbos[:watched].argmax(1)
        self._confirm(winners[roster.labels[winners] == labels[:watched]])
        return watched

    def findings(self, roster: Roster, decoders: Decoders) -> Iterator[NewLook | NewAnswer]:
        """Close the inquiries that have enough evidence."""
        for label, inquiry in list(self.inquiries.items()):
            if len(inquiry.features) >= EVIDENCE_ROWS:
                del self.inquiries[label]
                latest = torch.stack(inquiry.features[-EVIDENCE_ROWS:])
                evidence = Evidence(label, latest, roster, decoders)
                if finding := self._conclude(evidence, inquiry.began):
                    yield finding

    def is_restless(self, labels: Ids) -> bool:
        """Whether any of `labels` may be on the move."""
        return any(
            label in self.inquiries or (label in self.alarms and self.alarms[label].wanders)
            for label in set(labels.tolist())
        )

    def inquire(self, label: int) -> None:
        self.inquiries.setdefault(label, Inquiry(began=self.steps))

    def forget(self, label: int, components: list[int]) -> None:
        self.alarms.pop(label, None)
        self.inquiries.pop(label, None)
        for component in components:
            self.confirmed.pop(component, None)

    def _confirm(self, winners: Ids) -> None:
        for winner, wins in Counter(winners.tolist()).items():
            steps = self.confirmed.get(winner, []) + [self.steps] * wins
            self.confirmed[winner] = steps[-CONFIRMATIONS:]

    def _conclude(self, evidence: Evidence, began: int) -> NewLook | NewAnswer | None:
        label, alarm = evidence.label, self.alarms.get(evidence.label, Alarm())
        if not evidence.has_left_home(usual_shift=median(alarm.strays) if alarm.wanders else 0.0):
            return None
        hosts = evidence.hosts()
        if hosts is None:
            is_wandering = alarm.wanders and label in evidence.roster.known
            return None if is_wandering else NewLook(label, evidence.features)
        host = commonest(hosts)
        settled = (hosts == host).sum() >= LANDED * EVIDENCE_ROWS
        if settled and sum(step > began for step in self.confirmed.get(host, [])) < CONFIRMATIONS:
            # Its new label has just been confirmed, so no inquiry now open may claim it too.
            self.confirmed[host] = [self.steps] * CONFIRMATIONS
            return NewAnswer(label, host)
        if label not in evidence.roster.known:
            return NewLook(label, evidence.features)
        # The look still answers to its own label, so these are wrong labels, or it is too soon.
        self.inquire(label)
        return None


def _misfits(elbos: Floats, homes: Ids, roster: Roster, decoders: Decoders) -> Floats:
    """Near 0 for a sample far closer to its label than to any other."""
    home = np.where(homes == NONE, 1, np.maximum(-elbos[np.arange(len(homes)), homes], 1))
    own = roster.labels == roster.labels[homes, None]
    rival = np.maximum(-np.where(own, -np.inf, elbos).max(1), 1)
    return home / (home + np.where(rival < np.inf, rival, decoders.lone_rival(home)))


def _strays(whitened: Tensor, homes: Ids, labels: Ids, decoders: Decoders) -> Floats:
    """Each residual's mean product with its label's others: about zero if they are independent."""
    centres = decoders.centres
    residuals = take(centres.means, np.maximum(homes, 0)).sub_(whitened)
    distinct, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    members = to_device((distinct[:, None] == labels).astype(np.float32), whitened.device)
    others = take(members @ residuals, which).sub_(residuals)
    products = to_host(others.mul_(residuals).sum(1)) / np.maximum(counts[which] - 1, 1)
    # The error of a young component's mean is common to all its residuals.
    return np.where(counts[which] > 1, products - centres.errors[homes], 0)
