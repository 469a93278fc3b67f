"""The learner in process, with the client's verbs."""

import copy
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sedem_client.results import Label, Prediction, Receipt, Status
from sedem_stream import learner
from sedem_stream.errors import NotFound
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.format.pickling import Pickled, pickled, unpickled


class Sedem:
    """A classifier that learns from a stream, one batch at a time, and keeps what it learned.

    It takes what `sedem_client.Client` takes and returns what that returns. A refusal raises a
    `sedem_stream.errors.Refusal`, and changes nothing. One thread at a time may use it.

    >>> model = Sedem()
    >>> x = [[0.0, 0.1], [0.1, 0.0], [5.0, 5.1], [5.1, 5.0]]
    >>> model.learn(x, ["low", "low", "high", "high"]).samples_seen
    4
    >>> model.predict([[0.05, 0.05], [5.0, 5.0]]).labels
    ['low', 'high']
    """

    def __init__(self, preset: str = "default", *, device: str = "auto", **settings: Any) -> None:
        """`settings` replace the preset's, such as `stem="resnet18"` or `seed=1`."""
        chosen, place = learner.preset(preset, **settings), learner.find_device(device)
        learner.check_stem(chosen, place)
        self._learner = learner.Learner(chosen, place)

    def learn(self, x: Any, labels: Any) -> Receipt:
        return self._learner.learn(self._learner.accept(x, labels)).receipt

    def predict(
        self, x: Any, *, top_k: int = 1, false_alarm_rate: float = 0.05, prior: str | None = None
    ) -> Prediction:
        return self._learner.snapshot().predict(x, top_k, false_alarm_rate, prior)

    def forget(self, label: Label) -> None:
        self._learner.forget(label)

    def rename(self, label: Label, new_label: Label) -> None:
        """Rename a label, or merge it into `new_label` if that exists."""
        self._learner.rename(label, new_label)

    def status(self) -> Status:
        return copy.deepcopy(self._learner.snapshot().status)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, whole or not at all, which a daemon can also import."""
        Path(path).parent.stat()  # Names a missing folder, and not a draft inside it.
        Checkpoint.of(self._learner).write(Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str], *, device: str = "auto") -> Self:
        """Open what `save` or a daemon's export wrote, on any device."""
        if not Path(path).is_file():
            raise NotFound(f"there is no checkpoint file at {path}")
        model = cls.__new__(cls)
        model._learner = Checkpoint.read(Path(path)).restore(learner.find_device(device))
        return model

    def __getstate__(self) -> tuple[str, Pickled]:
        return str(self._learner.device), pickled(self._learner)

    def __setstate__(self, state: tuple[str, Pickled]) -> None:
        self._learner = unpickled(state[1], learner.find_device(state[0]))
