"""The river classifier for samples that have any number of labels."""

from collections.abc import Hashable, Mapping
from typing import Any

from river import base

from sedem_client.results import Prediction
from sedem_stream import learner
from sedem_stream.classifier.adapter import Features, RiverAdapter
from sedem_stream.interruption import ctrl_c_deferred


class SedemMultiLabelClassifier(RiverAdapter, base.MultiLabelClassifier):
    """A classifier for streams whose samples have any number of labels, and gain new ones.

    Features are as for `SedemClassifier`.

    Args:
        preset: The settings to start from: `default` or `accurate`.
        seed: Seeds every random choice.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU where there is one.
        **settings: Any settings that replace the preset's.

    Example:
        >>> model = SedemMultiLabelClassifier()
        >>> for n in range(60):
        ...     x = {"size": n % 10, "heat": n % 3}
        ...     model.learn_one(x, {"large": x["size"] > 4, "hot": x["heat"] == 2})
        >>> model.predict_one({"size": 8.5, "heat": 0})
        {'large': True, 'hot': False}
    """

    __module__ = "sedem_stream.classifier"

    def __init__(
        self, preset: str = "default", seed: int = 0, device: str = "cpu", **settings: Any
    ) -> None:
        super().__init__(learner.preset(preset, seed=seed, multi_label=True, **settings), device)
        self.preset = preset
        self.seed = seed
        self.settings = settings

    def learn_one(self, x: dict[Hashable, Any], y: Mapping[Hashable, bool]) -> None:
        """Learn one sample.

        Args:
            x: The sample's features, by name.
            y: Whether each label applies. A label that is left out does not.

        Raises:
            InvalidInput: The sample was refused, and nothing has changed.
        """
        row = self._row_to_learn(x)
        labels = self._labels.copy()
        for label in y:
            labels.setdefault(label, len(labels))
        numbers = [labels[label] for label, applies in y.items() if applies]
        batch = self._learner.accept([row], [numbers])
        # There is no log from which a half-taught learner could be made again.
        with ctrl_c_deferred():
            self._learner.learn(batch)
            self._labels = labels
            self._features.update(row)

    def predict_one(self, x: dict[Hashable, Any], **kwargs: Any) -> dict[Hashable, bool]:
        """Say of each label whether its probability reaches its own threshold.

        Args:
            x: The sample's features, by name.
            **kwargs: river's interface has these, and they are ignored.
        """
        prediction = self._predict(x)
        chosen = prediction.labels[0] if prediction else ()
        return {label: number in chosen for label, number in self._labels.items()}

    def predict_proba_one(
        self, x: dict[Hashable, Any], **kwargs: Any
    ) -> dict[Hashable, dict[bool, float]]:
        """Return for each label the probabilities that it does and does not apply.

        Args:
            x: The sample's features, by name.
            **kwargs: river's interface has these, and they are ignored.
        """
        probabilities = dict.fromkeys(self._labels.values(), 0.0)
        if prediction := self._predict(x):
            numbers = map(int, prediction.top_labels[0])
            probabilities.update(
                zip(numbers, prediction.top_probabilities[0].tolist(), strict=True)
            )
        return {
            label: {False: 1 - probabilities[number], True: probabilities[number]}
            for label, number in self._labels.items()
        }

    def _predict(self, x: Features) -> Prediction | None:
        """Rank every label. Return None until some label has applied to a sample."""
        snapshot = self._learner.snapshot()
        if not snapshot.labels:
            return None
        row = self._row_to_predict(x) or self._blank_row()
        return snapshot.predict([row], top_k=len(self._labels))
