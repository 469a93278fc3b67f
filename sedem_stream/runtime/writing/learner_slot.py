"""The learner that a writer holds, or the reason why it holds none."""

from dataclasses import dataclass

from sedem_stream.errors import Refusal
from sedem_stream.learner import Learner
from sedem_stream.runtime.errors import Unavailable, not_loaded
from sedem_stream.runtime.faults import reported


@dataclass
class LearnerSlot:
    model_name: str
    learner: Learner | None = None
    """It is None while the model is closed, has failed to load, or must be loaded again."""
    load_error: Refusal | None = None

    def require(self) -> Learner:
        if self.learner is None:
            raise self.refusal()
        return self.learner

    def refusal(self) -> Refusal:
        """Return the refusal for a call that finds no model."""
        cause = self.load_error or Unavailable("it is being opened or closed")
        return not_loaded("the model could not be loaded", cause)

    def discard(self, error: Exception) -> Refusal:
        """Drop the learner after a failed write, and return the refusal for its caller."""
        self.learner = None
        bug = "learning raised {}; the model is as it was"
        return reported(error, "write failed", self.model_name, bug)
