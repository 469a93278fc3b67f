"""Watching each label for drift, and diagnosing what has happened after a warning."""

from collections import Counter
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np
from river.drift import ADWIN

from sedem_stream.device import Floats, Ints, Later, Mask
from sedem_stream.learner.drift import signals
from sedem_stream.learner.drift.shift_test import MIN_MATCHED_SHARE, ShiftTest, commonest
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.store import SampleStore
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.linear_scorer import LinearScorer
from sedem_stream.learner.sources.router import Router

# These constants are judgements, which the streams in tests/learner/test_drift.py hold in place.
# A warning window gathers this many samples of its label for each diagnosis.
WINDOW_SAMPLES = 32
# ADWIN cannot be stored, so it is rebuilt from its inputs. At most this many are kept.
HISTORY_SAMPLES = 256
# ADWIN looks for a change once in this many samples.
ADWIN_CLOCK_SAMPLES = 8
# Its bound has a term that is meant for inputs near 1. Scaling them up makes that negligible.
ADWIN_INPUT_SCALE = 10_000
# Independent samples have a positive shared shift half of the time. A label whose samples have one
# this often is a time series. It has no stable clusters, and so it keeps a single component.
AUTOCORRELATED_SHARE = 0.75
# A component keeps its label if it gets this many confirmations while a rival's window is open.
CONFIRMATIONS = 6
# One is enough if less than this share of that window match it, as when labels have been shuffled.
CLEAR_MATCH_SHARE = 0.6
# Concept drift needs as many matching samples as the component has of its own, or else one of
# these counts. The first is for a stream that has gone on without the component's label. The second
# is for an unbroken run, which may be one bad import.
MATCHES_IN_MIXED_STREAM = 64
MATCHES_IN_UNBROKEN_RUN = 1024


@dataclass(frozen=True)
class CovariateShift:
    """The label's samples have moved, and match no component."""


@dataclass(frozen=True)
class ConceptDrift:
    """Concept drift: the label's samples match `component`, whose own label has left it."""

    component: int


@dataclass(frozen=True)
class Undecided:
    """The samples suggest concept drift, but do not yet outweigh the component's own."""


@dataclass(frozen=True)
class Diagnosis:
    """The diagnosis with which a warning window closes.

    Attributes:
        label: The label's id.
        drift: What has happened, or None if the model should stay as it is.
        serials: The samples that the window gathered.
    """

    label: int
    drift: CovariateShift | ConceptDrift | None
    serials: Ints


@dataclass
class LabelDetector:
    """Warns when one label's distance ratio rises, by ADWIN (Bifet and Gavaldà, 2007).

    Attributes:
        history: ADWIN's inputs since it last started, which are scaled distance ratios.
        shared_shifts: The latest samples' shared shifts. See `signals` for both.
    """

    history: list[int] = field(default_factory=list)
    shared_shifts: list[float] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._restart(self.history)

    @property
    def is_autocorrelated(self) -> bool:
        positive = sum(shift > 0 for shift in self.shared_shifts)
        return positive > AUTOCORRELATED_SHARE * len(self.shared_shifts)

    def add_shared_shift(self, shift: float) -> None:
        self.shared_shifts.append(shift)
        del self.shared_shifts[:-HISTORY_SAMPLES]

    def update(self, distance_ratio: float) -> bool:
        """Add one sample's distance ratio, and say whether the mean has just been found to rise."""
        if len(self.history) == HISTORY_SAMPLES:
            self._restart(self.history[HISTORY_SAMPLES // 2 :])
        value = round(ADWIN_INPUT_SCALE * distance_ratio)
        self.history.append(value)
        self._adwin.update(value)
        if not self._adwin.drift_detected:
            return False
        has_risen = bool(self._adwin.estimation > sum(self.history) / len(self.history))
        # After a fall, the inputs since then are the baseline against which a rise will show.
        self._restart([] if has_risen else self.history[-int(self._adwin.width) :])
        return has_risen

    def _restart(self, history: list[int]) -> None:
        self.history = history
        self._adwin = ADWIN(clock=ADWIN_CLOCK_SAMPLES)
        for value in history:
            self._adwin.update(value)


@dataclass
class WarningWindow:
    """The samples of one label that have arrived since its detector warned.

    Attributes:
        began: The step after which confirmations count for the next diagnosis.
        holds_back: Whether the samples are learned only after the diagnosis, which says where they
            belong.
        serials: The samples.
        diagnosed: How many of them there were when a diagnosis was last `Undecided`.
    """

    began: int
    holds_back: bool = False
    serials: list[int] = field(default_factory=list)
    diagnosed: int = 0


@dataclass
class DriftMonitor:
    """Detects drift for each label, in two stages.

    First, a `LabelDetector` watches how well the label's samples fit it. That also changes when the
    model does, so a rise is only a warning. The label's next samples then gather in a
    `WarningWindow`, and a `ShiftTest` of their mean decides what has happened:

    - They have not moved. The warning was a false alarm.
    - They have moved, and match no other label's component. That is covariate shift.
    - They match another label's component, which has had too few *confirmations*: samples of its
      own label that it fits best. That is concept drift, once it has lasted.
    - They match a component that is still being confirmed. Their labels are probably wrong.

    Each step calls `watch` before it learns its samples, and `diagnose` afterwards.

    Attributes:
        detectors: The detectors, by label id.
        windows: The open windows, by label id.
        confirmed: For each component, the step of each of its latest confirmations.
        steps: The number of steps that have been watched.
    """

    detectors: dict[int, LabelDetector] = field(default_factory=dict)
    windows: dict[int, WarningWindow] = field(default_factory=dict)
    confirmed: dict[int, list[int]] = field(default_factory=dict)
    steps: int = 0

    def __post_init__(self) -> None:
        # The current step's shared shifts are read at its end, when that needs no synchronisation.
        self._fetch_shifts: Later[Floats] | None = None
        self._detectors_by_row: dict[int, LabelDetector] = {}

    def watch(
        self, labels: Ints, first_serial: int, scores: Scores, router: Router, at_least: int
    ) -> Mask:
        """Watch a step's samples before they are learned.

        Args:
            labels: `[samples]`.
            first_serial: The serial that the first sample will get.
            scores: The samples' scores under `router`.
            router: The model before the step.
            at_least: A warning cuts the step short, so that drift spoils few samples, but never to
                fewer than this.

        Returns:
            Whether each sample is held back. If the step was cut short, so is this.
        """
        table = router.table
        scorer = _linear_scorer(router)
        own = table.best_components(labels, scores.elbos)
        ratios = signals.distance_ratios(scores.elbos, own, table, scorer).tolist()
        has_component = (own != NONE).tolist()
        self._fetch_shifts = signals.shared_shifts(scores.whitened, own, labels, scorer)
        self._detectors_by_row = {}
        self.steps += 1

        end = len(labels)
        is_held = np.zeros(len(labels), bool)
        for row, label in enumerate(labels.tolist()):
            if row == end:
                break
            if label in self.windows:
                is_held[row] = self._gather(label, first_serial + row, has_component[row])
            elif has_component[row]:
                detector = self._detector_for(label)
                self._detectors_by_row[row] = detector
                if detector.update(ratios[row]):
                    self.open_window(label)
                    end = min(end, max(row + 1, at_least))

        best_components = scores.elbos[:end].argmax(1)
        self._confirm(best_components[table.labels[best_components] == labels[:end]])
        return is_held[:end]

    def diagnose(self, router: Router, store: SampleStore) -> list[Diagnosis]:
        """End a step, and diagnose the windows that it filled. `router` is from before the step."""
        self._record_shared_shifts()
        diagnoses = []
        for label, window in list(self.windows.items()):
            if len(window.serials) < window.diagnosed + WINDOW_SAMPLES:
                continue
            del self.windows[label]
            serials = np.array(window.serials)
            latest = store.features_of(serials[-WINDOW_SAMPLES:])
            test = ShiftTest(label, latest, router.table, _linear_scorer(router))
            drift = self._kind_of_drift(test, window, store.next_serial)
            if isinstance(drift, Undecided):
                # Where labels overlap, stray confirmations would add up over a long window.
                self.windows[label] = replace(window, began=self.steps, diagnosed=len(serials))
            else:
                diagnoses.append(Diagnosis(label, drift, serials))
        return diagnoses

    @property
    def serials_in_windows(self) -> Ints:
        """The serials of the samples in all windows."""
        serials = [serial for window in self.windows.values() for serial in window.serials]
        return np.array(serials, np.int64)

    def is_any_unstable(self, labels: Ints) -> bool:
        """Say whether any of `labels` is under a warning, or is a time series."""
        return any(
            label in self.windows or self._is_time_series(label) for label in set(labels.tolist())
        )

    def open_window(self, label: int) -> None:
        """Put a label under a warning, unless it is under one already."""
        # A time series gets no new component, and cannot afford to have its samples held back.
        holds_back = not self._is_time_series(label)
        self.windows.setdefault(label, WarningWindow(self.steps, holds_back))

    def withdraw(self, serials: Ints) -> None:
        """Take samples out of the windows."""
        withdrawn = set(serials.tolist())
        for window in self.windows.values():
            window.serials = [serial for serial in window.serials if serial not in withdrawn]
            window.diagnosed = min(window.diagnosed, len(window.serials))

    def forget(self, label: int, components: list[int]) -> None:
        """Drop all that is known of a label, and of these components."""
        self.detectors.pop(label, None)
        self.windows.pop(label, None)
        for component in components:
            self.confirmed.pop(component, None)

    def _detector_for(self, label: int) -> LabelDetector:
        if label not in self.detectors:
            self.detectors[label] = LabelDetector()
        return self.detectors[label]

    def _is_time_series(self, label: int) -> bool:
        return label in self.detectors and self.detectors[label].is_autocorrelated

    def _gather(self, label: int, serial: int, has_component: bool) -> bool:
        """Add a sample to its label's window, and say whether it is held back."""
        window = self.windows[label]
        if not window.serials and not has_component:
            # The label that took this one's component may have been confirming it until now.
            window.began = self.steps
        window.serials.append(serial)
        return window.holds_back or not has_component

    def _record_shared_shifts(self) -> None:
        if self._fetch_shifts is None:
            return
        shifts = self._fetch_shifts().tolist()
        for row, detector in self._detectors_by_row.items():
            detector.add_shared_shift(shifts[row])
        self._fetch_shifts = None
        self._detectors_by_row = {}

    def _confirm(self, components: Ints) -> None:
        for component, count in Counter(components.tolist()).items():
            steps = self.confirmed.get(component, []) + [self.steps] * count
            self.confirmed[component] = steps[-CONFIRMATIONS:]

    def _kind_of_drift(
        self, test: ShiftTest, window: WarningWindow, next_serial: int
    ) -> CovariateShift | ConceptDrift | Undecided | None:
        """Decide among the outcomes that the class's docstring lists."""
        is_time_series = self._is_time_series(test.label)
        usual_shift = median(self.detectors[test.label].shared_shifts) if is_time_series else 0.0
        if not test.has_moved(usual_shift):
            return None
        rivals = test.matching_rivals(usual_shift)
        if rivals is None:
            # The one component of a time series follows it.
            return None if is_time_series and test.has_component else CovariateShift()

        rival = commonest(rivals)
        matches = int((rivals == rival).sum())
        if self._is_abandoned(rival, matches, window, test.has_component):
            counts = test.scorer.centres.counts
            if not _has_lasted(rival, matches, window, next_serial, counts):
                return Undecided()
            # Confirm it under its new label, so that no other open window can take it too.
            self.confirmed[rival] = [self.steps] * CONFIRMATIONS
            return ConceptDrift(rival)
        if not test.has_component:
            return CovariateShift()
        # The rival is still in use, so these labels are wrong, or the drift has only begun.
        self.open_window(test.label)
        return None

    def _is_abandoned(
        self, rival: int, matches: int, window: WarningWindow, has_component: bool
    ) -> bool:
        """Say whether enough samples match `rival`, and its own label has stopped confirming it."""
        if matches < MIN_MATCHED_SHARE * WINDOW_SAMPLES:
            return False
        confirmations = sum(step > window.began for step in self.confirmed.get(rival, []))
        if has_component and matches < CLEAR_MATCH_SHARE * WINDOW_SAMPLES:
            return confirmations == 0
        return confirmations < CONFIRMATIONS


def _has_lasted(
    rival: int, matches: int, window: WarningWindow, next_serial: int, counts: Ints
) -> bool:
    """Say whether the samples that match `rival` have gone on for long enough to take it over.

    Args:
        rival: The component that they match.
        matches: How many of the window's latest samples match it.
        window: The label's window, all of which is taken to match at the same rate.
        next_serial: The serial of the stream's next sample.
        counts: `[components]`. The samples that each component has learned.
    """
    all_matches = matches / WINDOW_SAMPLES * len(window.serials)
    other_samples = next_serial - window.serials[0] - all_matches
    expected_confirmations = other_samples * counts[rival] / counts.sum()
    is_mixed_stream = expected_confirmations >= CONFIRMATIONS
    enough = MATCHES_IN_MIXED_STREAM if is_mixed_stream else MATCHES_IN_UNBROKEN_RUN
    return bool(all_matches >= min(counts[rival], enough))


def _linear_scorer(router: Router) -> LinearScorer:
    assert router.scorer.gaussians, "only a linear selector is watched for drift"
    return router.scorer.gaussians
