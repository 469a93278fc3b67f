"""The learner as one of river's multi-label classifiers."""

from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from sedem_client.results import Prediction
from sedem_stream import learner
from sedem_stream.interruption import ctrl_c_deferred
from sedem_stream.store.format.pickling import pickled, unpickled


class SedemMultiLabelClassifier(base.MultiLabelClassifier):
    """A classifier for streams whose samples have any number of labels, and gain new ones.

    Features are as for `SedemClassifier`. A sample's `y` says of each label whether it applies.

    Args:
        preset: The settings to start from.
        seed: Seeds every random choice.
        device: `cpu`, `cuda` or `auto`.
        settings: Any that are to replace the preset's.

    >>> model = SedemMultiLabelClassifier()
    >>> for n in range(60):
    ...     x = {"size": n % 10, "heat": n % 3}
    ...     model.learn_one(x, {"large": x["size"] > 4, "hot": x["heat"] == 2})
    >>> model.predict_one({"size": 8.5, "heat": 0})
    {'large': True, 'hot': False}
    """

    def __init__(
        self, preset: str = "default", seed: int = 0, device: str = "cpu", **settings: Any
    ) -> None:
        self.preset, self.seed, self.device, self.settings = preset, seed, device, settings
        chosen = learner.preset(preset, seed=seed, multi_label=True, **settings)
        self._learner = learner.Learner(chosen, learner.find_device(device))
        # river's labels may be anything hashable, so the learner gets their numbers.
        self._labels: dict[Hashable, int] = {}
        self._features: set[str] = set()

    def learn_one(self, x: dict[Hashable, Any], y: Mapping[Hashable, bool]) -> None:
        row = {str(name): value for name, value in x.items()} or self._blank()
        labels = self._labels.copy()
        for label in y:
            labels.setdefault(label, len(labels))
        batch = self._learner.accept([row], [[labels[label] for label in y if y[label]]])
        # There is no log from which to make a half-taught learner again.
        with ctrl_c_deferred():
            self._learner.learn(batch)
            self._labels = labels
            self._features.update(row)

    def predict_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[Hashable, bool]:
        """Say of each label whether its probability reaches its own threshold."""
        answer = self._answer(x)
        chosen = answer.labels[0] if answer else ()
        return {label: number in chosen for label, number in self._labels.items()}

    def predict_proba_one(
        self, x: dict[Hashable, Any], **kwargs: Any
    ) -> dict[Hashable, dict[bool, float]]:
        shares = dict.fromkeys(self._labels.values(), 0.0)
        answer = self._answer(x)
        if answer:
            numbers = map(int, answer.top_labels[0])
            shares |= zip(numbers, answer.top_probabilities[0].tolist(), strict=True)
        return {
            label: {False: 1 - shares[number], True: shares[number]}
            for label, number in self._labels.items()
        }

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_learner": pickled(self._learner)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._learner = unpickled(state["_learner"], learner.find_device(self.device))

    def _answer(self, x: dict[Hashable, Any]) -> Prediction | None:
        """Return None until some label has applied."""
        snapshot = self._learner.snapshot()
        if not snapshot.labels:
            return None
        row = {str(name): value for name, value in x.items() if str(name) in self._features}
        return snapshot.predict([row or self._blank()], top_k=len(self._labels))

    def _blank(self) -> dict[str, Any]:
        """Make a sample with no features, which a table spells as one missing cell."""
        return {min(self._features, default=""): None}
