"""What both river classifiers share: a learner, river's labels and features, and pickling."""

from collections.abc import Hashable, Mapping
from typing import Any

from sedem_stream.learner import Learner, Settings, find_device
from sedem_stream.store.format.pickling import pickled, unpickled

Features = Mapping[Hashable, Any]
Row = dict[str, Any]


class RiverAdapter:
    """Holds a learner, and turns river's samples into its table rows."""

    def __init__(self, settings: Settings, device: str) -> None:
        self.device = device
        self._learner = Learner(settings, find_device(device))
        # river's labels may be anything hashable, so the learner gets their numbers.
        self._labels: dict[Any, int] = {}
        self._features: set[str] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_learner": pickled(self._learner)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._learner = unpickled(state["_learner"], find_device(self.device))

    def _row_to_learn(self, x: Features) -> Row:
        return as_row(x) or self._blank_row()

    def _row_to_predict(self, x: Features) -> Row:
        """Leave out the features that were never learned, as river's own models do."""
        return {name: value for name, value in as_row(x).items() if name in self._features}

    def _blank_row(self) -> Row:
        """Make a sample with no features, which a table spells as one missing cell."""
        return {min(self._features, default=""): None}


def as_row(x: Features) -> Row:
    """Name a sample's features by strings, as a table's columns are."""
    return {str(name): value for name, value in x.items()}
