"""Drift: a label stops fitting its components, because its look or the right answer has changed.

For each label, river's ADWIN watches how far its samples lie from it, relative to the nearest
rival label. That also moves when the model does, so it only raises a warning: the label's next
samples are gathered in a window, and where their mean lies decides what, if anything, has happened.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np
from river.drift import ADWIN
from torch import Tensor

from sedem_stream.device import Floats, Ids, Later, Mask, take, to_device, to_host_later
from sedem_stream.learner.drift.diagnosis import LANDED, Diagnosis, commonest
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.store import SampleStore
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.sources.router import Router

# Samples of its label that a window gathers before the verdict.
WINDOW_ROWS = 32
# ADWIN cannot be stored, so it is rebuilt from this many of its inputs at most.
HISTORY = 256
# Its bound has a term meant for inputs near 1, which this scale makes negligible.
MISFIT_SCALE = 10_000
# Independent samples shift with their neighbours half of the time. A label whose samples do so this
# often has no settled looks to keep apart, and so it keeps one component.
AUTOCORRELATED = 0.75
# A component keeps its label if, while a window is open, it wins this many samples that bear it.
CONFIRMATIONS = 6
# One is enough if it wins less than this share of the window, as when labels have been shuffled.
CLEAR_CLAIM = 0.6
# Another label takes a component over once its claims outnumber the component's own samples, or
# reach one of these. The first is for a stream that has gone on without the component's label, and
# the second for an unbroken run, which may be one bad import.
LASTING_CLAIMS = 64
LASTING_RUN = 1024


@dataclass(frozen=True)
class NewLook:
    """The label's samples look like nothing known."""


@dataclass(frozen=True)
class NewAnswer:
    """They look like another label's component, which that label has stopped claiming."""

    component: int


@dataclass(frozen=True)
class TooSoon:
    """They look like a new answer, but have not outweighed that component's own samples yet."""


@dataclass(frozen=True)
class Verdict:
    label: int
    drift: NewLook | NewAnswer | None
    serials: Ids
    """The samples of its window."""


@dataclass
class LabelDetector:
    history: list[int] = field(default_factory=list)
    shared_shifts: list[float] = field(default_factory=list)
    """The squared shift that each recent sample shared with its label's others in the step."""

    def __post_init__(self) -> None:
        self._detector = ADWIN(clock=8)
        for misfit in self.history:
            self._detector.update(misfit)

    @property
    def is_autocorrelated(self) -> bool:
        return sum(shift > 0 for shift in self.shared_shifts) > AUTOCORRELATED * len(
            self.shared_shifts
        )

    def note_shift(self, shared_shift: float) -> None:
        self.shared_shifts.append(shared_shift)
        del self.shared_shifts[:-HISTORY]

    def update(self, misfit: int) -> bool:
        """Whether the misfit has risen."""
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


@dataclass
class WarningWindow:
    began: int
    """The step after which confirmations count against its next diagnosis."""
    holds_back: bool = False
    """Whether its samples are learned only with the verdict, which says where they belong."""
    serials: list[int] = field(default_factory=list)
    judged: int = 0
    """How many of its samples have had a diagnosis that came too soon."""


@dataclass
class DriftMonitor:
    detectors: dict[int, LabelDetector] = field(default_factory=dict)
    windows: dict[int, WarningWindow] = field(default_factory=dict)
    confirmed: dict[int, list[int]] = field(default_factory=dict)
    """For each component, the latest steps in which it won a sample that bore its label."""
    steps: int = 0

    def __post_init__(self) -> None:
        # The step in hand's shared shifts, and the detector that each row's is for.
        self._shifts: tuple[Later[Floats], dict[int, LabelDetector]] | None = None

    def watch(
        self, labels: Ids, first_serial: int, scores: Scores, router: Router, at_least: int
    ) -> Mask:
        """Watch samples that `router` scored before learning them, and say which are held back.

        A warning ends the watch once it has seen `at_least`, so that drift spoils few samples.
        The result is then shorter than `labels`.
        """
        table, decoders = router.table, _gaussians(router)
        own = table.best_own(labels, scores.elbos)
        misfits = _misfits(scores.elbos, own, table, decoders).tolist()
        detectors = dict[int, LabelDetector]()
        self._shifts = _shared_shifts(scores.whitened, own, labels, decoders), detectors
        self.steps += 1
        watched, is_held = len(labels), np.zeros(len(labels), bool)
        for row, (label, component) in enumerate(zip(labels.tolist(), own.tolist(), strict=True)):
            if row == watched:
                break
            if window := self.windows.get(label):
                if not window.serials and component == NONE:
                    # Whoever took its look may have gone on claiming it until now.
                    window.began = self.steps
                window.serials.append(first_serial + row)
                is_held[row] = window.holds_back or component == NONE
            elif component != NONE:
                if label not in self.detectors:
                    self.detectors[label] = LabelDetector()
                detectors[row] = self.detectors[label]
                if detectors[row].update(round(MISFIT_SCALE * misfits[row])):
                    self.open_window(label)
                    watched = min(watched, max(row + 1, at_least))
        winners = scores.elbos[:watched].argmax(1)
        self._confirm(winners[table.labels[winners] == labels[:watched]])
        return is_held[:watched]

    def verdicts(self, router: Router, store: SampleStore) -> list[Verdict]:
        """End a step, and judge the windows that it filled. `router` has not learned it."""
        self._note_shifts()
        verdicts = []
        for label, window in list(self.windows.items()):
            if len(window.serials) < window.judged + WINDOW_ROWS:
                continue
            del self.windows[label]
            serials = np.array(window.serials)
            latest = store.features_of(serials[-WINDOW_ROWS:])
            diagnosis = Diagnosis(label, latest, router.table, _gaussians(router))
            drift = self._conclude(diagnosis, window, store.next_serial)
            if isinstance(drift, TooSoon):
                # Where labels overlap, stray confirmations would add up over a long window.
                self.windows[label] = replace(window, began=self.steps, judged=len(serials))
            else:
                verdicts.append(Verdict(label, drift, serials))
        return verdicts

    @property
    def watched(self) -> Ids:
        """The serials of the samples in all windows."""
        return np.array([s for window in self.windows.values() for s in window.serials], np.int64)

    def suspects_any(self, labels: Ids) -> bool:
        """Whether any of `labels` may be on the move."""
        return any(
            label in self.windows
            or (label in self.detectors and self.detectors[label].is_autocorrelated)
            for label in set(labels.tolist())
        )

    def open_window(self, label: int) -> None:
        # Such a label gets no new look, and a time series cannot afford to wait.
        is_series = label in self.detectors and self.detectors[label].is_autocorrelated
        self.windows.setdefault(label, WarningWindow(self.steps, holds_back=not is_series))

    def withdraw(self, serials: Ids) -> None:
        """Take samples out of the windows."""
        gone = set(serials.tolist())
        for window in self.windows.values():
            window.serials = [serial for serial in window.serials if serial not in gone]
            window.judged = min(window.judged, len(window.serials))

    def forget(self, label: int, components: list[int]) -> None:
        self.detectors.pop(label, None)
        self.windows.pop(label, None)
        for component in components:
            self.confirmed.pop(component, None)

    def _note_shifts(self) -> None:
        """Not before the step's end, by when they have reached the host with no wait."""
        if self._shifts:
            (fetched, detectors), self._shifts = self._shifts, None
            shifts = fetched().tolist()
            for row, detector in detectors.items():
                detector.note_shift(shifts[row])

    def _confirm(self, winners: Ids) -> None:
        for winner, wins in Counter(winners.tolist()).items():
            steps = self.confirmed.get(winner, []) + [self.steps] * wins
            self.confirmed[winner] = steps[-CONFIRMATIONS:]

    def _conclude(
        self, diagnosis: Diagnosis, window: WarningWindow, now: int
    ) -> NewLook | NewAnswer | TooSoon | None:
        label, detector = diagnosis.label, self.detectors.get(diagnosis.label, LabelDetector())
        usual_shift = median(detector.shared_shifts) if detector.is_autocorrelated else 0.0
        if not diagnosis.has_moved(usual_shift):
            return None
        captors = diagnosis.captors(usual_shift)
        if captors is None:
            is_following = detector.is_autocorrelated and label in diagnosis.table.known
            return None if is_following else NewLook()
        captor = commonest(captors)
        claims, is_known = int((captors == captor).sum()), label in diagnosis.table.known
        confirmations = sum(step > window.began for step in self.confirmed.get(captor, []))
        needed = 1 if is_known and claims < CLEAR_CLAIM * WINDOW_ROWS else CONFIRMATIONS
        if claims >= LANDED * WINDOW_ROWS and confirmations < needed:
            all_claims = claims / WINDOW_ROWS * len(window.serials)
            counts = diagnosis.decoders.centres.counts
            if not _has_lasted(all_claims, now - window.serials[0], counts, captor):
                return TooSoon()
            # Its new label has just been confirmed, so no window now open may claim it too.
            self.confirmed[captor] = [self.steps] * CONFIRMATIONS
            return NewAnswer(captor)
        if not is_known:
            return NewLook()
        # The look still answers to its own label, so these are wrong labels, or it is too soon.
        self.open_window(label)
        return None


def _has_lasted(claims: float, elapsed: int, counts: Ids, captor: int) -> bool:
    """Judge whether claims on a component, among the `elapsed` latest samples, outweigh its own."""
    due_confirmations = (elapsed - claims) * counts[captor] / counts.sum()
    enough = LASTING_CLAIMS if due_confirmations >= CONFIRMATIONS else LASTING_RUN
    return bool(claims >= min(counts[captor], enough))


def _gaussians(router: Router) -> Decoders:
    assert router.scorer.gaussians, "only a linear selector is watched for drift"
    return router.scorer.gaussians


def _misfits(elbos: Floats, own: Ids, table: ComponentTable, decoders: Decoders) -> Floats:
    """Near 0 for a sample far closer to its label than to any other."""
    distance = np.where(own == NONE, 1, np.maximum(-elbos[np.arange(len(own)), own], 1))
    same_label = table.labels == table.labels[own, None]
    rival = np.maximum(-np.where(same_label, -np.inf, elbos).max(1), 1)
    rival = np.where(rival < np.inf, rival, decoders.imagined_rival(distance))
    return distance / (distance + rival)


def _shared_shifts(whitened: Tensor, own: Ids, labels: Ids, decoders: Decoders) -> Later[Floats]:
    """Each residual's mean product with its label's others: about zero if they are independent."""
    centres = decoders.centres
    residuals = take(centres.means, np.maximum(own, 0)).sub_(whitened)
    distinct, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
    members = to_device((distinct[:, None] == labels).astype(np.float32), whitened.device)
    others = take(members @ residuals, which).sub_(residuals)
    products, peers = to_host_later(others.mul_(residuals).sum(1)), counts[which] - 1
    # The error of a young component's mean is common to all its residuals.
    return lambda: np.where(peers, products() / np.maximum(peers, 1) - centres.errors[own], 0)
