"""What a model should be after some writes, worked out with no disk, no index and no daemon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from sedem_client.batch import INPUT, Array
from sedem_client.targets import Target
from sedem_stream.device import CPU
from sedem_stream.learner import Learner, Settings
from sedem_stream.runtime.requests import Action, Delete, Relabel, Undo
from sedem_stream.store.changes import Forget, Learn, Rename, apply
from sedem_stream.store.checkpoint import Checkpoint


@dataclass(frozen=True)
class Rebuilt:
    """A rebuild that was due has run."""


@dataclass(frozen=True)
class RolledBack:
    steps: int
    """How many steps had been taken when the checkpoint was made."""
    is_edit: bool
    """Whether the checkpoint holds erased samples, so that the model took it as an edit."""


Step = Action | Rebuilt | RolledBack


class Held(NamedTuple):
    """A sample: the step and the row in which its input was first sent, and its label now."""

    step: int
    row: int
    label: Target
    is_correction: bool = False


class Moment(NamedTuple):
    """The steps that counted after some step, and the learner's state then, if it was exact."""

    counting: frozenset[int]
    state: Checkpoint | None


class Reference:
    def __init__(self, settings: Settings) -> None:
        self.learner: Learner | None = Learner(settings, CPU)
        """The exact learner, or None between an edit and its rebuild, when the model is not."""
        self.samples: dict[str, Held] = {}
        self.erased: set[str] = set()
        self._settings = settings
        self._steps: list[tuple[Step, str]] = []
        self._taught: dict[int, dict[str, Held]] = {}
        self._counting = frozenset[int]()
        self._moments = [Moment(self._counting, Checkpoint.of(self.learner))]
        """One moment for the start, and one after each step."""

    @property
    def state(self) -> Checkpoint | None:
        """The exact learner's state, if there is an exact learner."""
        return self._moments[-1].state

    @property
    def ids_sent(self) -> list[str]:
        return [id_ for taught in self._taught.values() for id_ in taught]

    def follow(self, steps: Sequence[tuple[Step, str]]) -> None:
        """Catch up with these steps, each with its source. After a restore, go back first."""
        shared = 0
        for (ours, _), (theirs, _) in zip(self._steps, steps, strict=False):
            if ours is not theirs:
                break
            shared += 1
        if shared < len(self._steps):
            self._go_back_to(shared)
        for step, source in steps[shared:]:
            self._apply(step, source)

    def input_of(self, held: Held) -> Learn:
        batch, _ = self._steps[held.step]
        assert isinstance(batch, Learn)
        return batch.take([held.row])

    def _go_back_to(self, count: int) -> None:
        del self._steps[count:]
        del self._moments[count + 1 :]
        self._taught = {at: taught for at, taught in self._taught.items() if at < count}
        deletes = (step for step, _ in self._steps if isinstance(step, Delete))
        self.erased = {id_ for delete in deletes for id_ in delete.ids}
        self._counting, state = self._moments[-1]
        self.samples = self._samples_that_count()
        self.learner = state.restore(CPU) if state else None

    def _apply(self, step: Step, source: str) -> None:
        at = len(self._steps)
        before = self.samples
        self._steps.append((step, source))
        self._counting |= {at}
        match step:
            case Learn():
                rows = range(len(step.ids))
                self._taught[at] = {step.ids[row]: self._as_sent(at, row) for row in rows}
            case Delete(ids):
                self.erased.update(ids)
            case Undo(undone):
                self._counting -= {n for n, (_, name) in enumerate(self._steps) if name == undone}
            case RolledBack(steps):
                self._counting = self._moments[steps].counting
        self.samples = self._samples_that_count()
        self.learner = self._learner_after(step, before)
        state = Checkpoint.of(self.learner) if self.learner else None
        self._moments.append(Moment(self._counting, state))

    def _learner_after(self, step: Step, before: dict[str, Held]) -> Learner | None:
        if isinstance(step, Rebuilt):
            return self._taught_what_counts()
        if isinstance(step, RolledBack) and not step.is_edit:
            state = self._moments[step.steps].state
            return state.restore(CPU) if state else None
        if self.learner and isinstance(step, Forget | Rename):
            apply(step, self.learner)
            return self.learner
        if self.learner and isinstance(step, Learn) and before.items() <= self.samples.items():
            if new := [row for row, id_ in enumerate(step.ids) if id_ not in before]:
                apply(step.take(new), self.learner)
            return self.learner
        return self.learner if self.samples == before else None

    def _as_sent(self, at: int, row: int) -> Held:
        """Return a row's sample. An input that comes again under its id is the same sample."""
        batch, _ = self._steps[at]
        assert isinstance(batch, Learn)
        sent = Held(at, row, batch.labels[row])
        held = self.samples.get(batch.ids[row])
        return Held(held.step, held.row, sent.label) if held and self._is_same(held, sent) else sent

    def _is_same(self, first: Held, second: Held) -> bool:
        one, other = (self.input_of(each).samples.fields[INPUT] for each in (first, second))
        assert isinstance(one, Array) and isinstance(other, Array)
        return one.values.tobytes() == other.values.tobytes()

    def _samples_that_count(self) -> dict[str, Held]:
        samples: dict[str, Held] = {}
        for at in sorted(self._counting):
            match self._steps[at][0]:
                case Learn():
                    for id_, sent in self._taught[at].items():
                        is_repeat = id_ in samples and self._is_same(samples[id_], sent)
                        if not is_repeat:
                            samples[id_] = sent
                        elif samples[id_].label != sent.label:
                            samples[id_] = samples[id_]._replace(
                                label=sent.label, is_correction=False
                            )
                case Relabel(ids, labels):
                    for id_, label in zip(ids, labels, strict=True):
                        if id_ in samples:
                            samples[id_] = samples[id_]._replace(label=label, is_correction=True)
                case Forget(label):
                    samples = {id_: each for id_, each in samples.items() if each.label != label}
                case Rename(old, new):
                    renamed = [id_ for id_, each in samples.items() if each.label == old]
                    samples |= {id_: samples[id_]._replace(label=new) for id_ in renamed}
        return {id_: each for id_, each in samples.items() if id_ not in self.erased}

    def _taught_what_counts(self) -> Learner:
        """Teach a new learner the samples that count, in the batches that they first came in."""
        learner = Learner(self._settings, CPU)
        for _, batch in groupby(sorted(self.samples.values()), key=lambda held: held.step):
            parts = [
                replace(self.input_of(held), labels=[held.label], corrections=[held.is_correction])
                for held in batch
            ]
            apply(Learn.joined(parts), learner)
        return learner
