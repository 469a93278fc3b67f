"""Drift: a label stops fitting its components, because its look or the right answer has changed.

For each label, river's ADWIN watches how far its samples lie from it, relative to the nearest
rival label. That also moves when the model does, so an alarm only starts an inquiry: the label's
next samples are gathered, and where their mean lies decides what, if anything, has happened.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median

import torch
from river.drift import ADWIN
from torch import Tensor

from sedem_stream.learner.diagnosis import LANDED, Evidence
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.state import stored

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
        self._restart([])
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

    def observe(
        self, features: Tensor, labels: Tensor, scores: Scores, roster: Roster, decoders: Decoders
    ) -> Iterator[NewLook | NewAnswer]:
        """Watch samples that `decoders` scored before learning them."""
        self.steps += 1
        winners = scores.elbos.argmax(1)
        for winner in winners[roster.labels[winners] == labels].tolist():
            self.confirmed[winner] = [*self.confirmed.get(winner, []), self.steps][-CONFIRMATIONS:]

        misfits = _misfits(scores.elbos, roster.labels == labels[:, None], decoders).tolist()
        strays = _strays(scores, labels, roster, decoders).tolist()
        for row, (label, misfit) in enumerate(zip(labels.tolist(), misfits, strict=True)):
            if label in self.inquiries:
                self.inquiries[label].features.append(features[row].clone())
            elif math.isfinite(misfit):
                if label not in self.alarms:
                    self.alarms[label] = Alarm()
                if self.alarms[label].rings(round(MISFIT_SCALE * misfit), strays[row]):
                    self.inquire(label)

        for label, inquiry in list(self.inquiries.items()):
            if len(inquiry.features) >= EVIDENCE_ROWS:
                del self.inquiries[label]
                latest = torch.stack(inquiry.features[-EVIDENCE_ROWS:])
                evidence = Evidence(label, latest, roster, decoders)
                if finding := self._conclude(evidence, inquiry.began):
                    yield finding

    def inquire(self, label: int) -> None:
        self.inquiries.setdefault(label, Inquiry(began=self.steps))

    def forget(self, label: int, components: list[int]) -> None:
        self.alarms.pop(label, None)
        self.inquiries.pop(label, None)
        for component in components:
            self.confirmed.pop(component, None)

    def _conclude(self, evidence: Evidence, began: int) -> NewLook | NewAnswer | None:
        label, alarm = evidence.label, self.alarms.get(evidence.label)
        if not evidence.has_left_home(usual_shift=median(alarm.strays) if alarm else 0.0):
            return None
        hosts = evidence.hosts()
        if hosts is None:
            is_wandering = alarm is not None and alarm.wanders and label in evidence.roster.known
            return None if is_wandering else NewLook(label, evidence.features)
        host = int(hosts.mode().values)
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


def _misfits(elbos: Tensor, own: Tensor, decoders: Decoders) -> Tensor:
    """Near 0 for a sample far closer to its label than to any other; NaN if the label is new."""
    home = (-elbos.masked_fill(~own, -math.inf).amax(1)).clamp(min=1)
    rival = (-elbos.masked_fill(own, -math.inf).amax(1)).clamp(min=1)
    return home / (home + rival.where(rival.isfinite(), decoders.lone_rival(home)))


def _strays(scores: Scores, labels: Tensor, roster: Roster, decoders: Decoders) -> Tensor:
    """Each residual's mean product with its label's others: about zero if they are independent."""
    residuals = scores.whitened - decoders.centres.means[roster.best_own(labels, scores.elbos)]
    companions = (labels[:, None] == labels).fill_diagonal_(False)
    return (residuals @ residuals.T * companions).sum(1) / companions.sum(1).clamp(min=1)
