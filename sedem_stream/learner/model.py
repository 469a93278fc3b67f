"""What exists once a first batch has fixed the kind of input: an intake that feeds a mixture."""

from dataclasses import dataclass
from typing import Self

from torch import Tensor

from sedem_stream.learner.history import Change
from sedem_stream.learner.inputs import Layout
from sedem_stream.learner.intake import Intake, Rows
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored


@stored
@dataclass
class Model:
    intake: Intake
    mixture: Mixture

    @classmethod
    def begin(cls, stream: Rows, layout: Layout, settings: Settings) -> Self:
        """A stem fitted on the start of `stream`, and a mixture that has learned nothing."""
        intake = Intake.begin(stream, layout, settings)
        return cls(intake, Mixture.blank(intake.encoder.shape, settings, stream.values.device))

    def learn(
        self, rows: Rows, features: Tensor | None, seen: int, replayed: int = 0
    ) -> list[Change]:
        """Take the steps that `rows` complete, and return what they changed.

        `seen` counts the stream to the end of `rows`. Steps that end within the first `replayed`
        rows were reported once already, and are left out.
        """
        mixture, changes = self.mixture, list[Change]()
        for step, still_to_come in self.intake.steps(rows, features, mixture.step_length):
            earlier = mixture.history
            mixture.learn(step.values, step.labels, now=seen - still_to_come - len(step))
            if not replayed or len(rows) - still_to_come > replayed:
                changes += mixture.history.since(earlier)
        return changes

    def forget(self, label: int) -> None:
        self.intake.relabel(label, None)
        self.mixture.forget(label)

    def merge_label(self, label: int, into: int) -> None:
        self.intake.relabel(label, into)
        self.mixture.merge_label(label, into)
