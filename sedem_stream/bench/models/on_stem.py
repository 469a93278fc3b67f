"""Baselines that read a preset's stem and share its settings, but have no experts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.bench.models.model import Answers, LabelledBatch, Model
from sedem_stream.datasets import Inputs
from sedem_stream.features.inputs import Schema, read_batch
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner import Settings
from sedem_stream.learner.experts.layers import Weights, dense
from sedem_stream.learner.experts.networks import network_for
from sedem_stream.learner.training.optimizer import Adam


class FeatureClassifier(ABC):
    """A classifier of features `[rows, width]`. Its label ids `[rows]` count up from 0."""

    @abstractmethod
    def learn(self, features: Tensor, ids: Tensor) -> None: ...

    @abstractmethod
    def logits(self, features: Tensor) -> Tensor: ...


class OnStem(Model):
    """A classifier behind a stem that is fitted as the learner's is, on the first samples."""

    def __init__(
        self, build: Callable[[tuple[int, ...], Settings], FeatureClassifier], settings: Settings
    ) -> None:
        self._build = build
        self._settings = settings
        self._ids: dict[int | str, int] = {}
        self._schema: Schema | None = None
        self._warmup: list[tuple[dict[str, Tensor], Tensor]] = []
        self._fitted: tuple[Encoder, FeatureClassifier] | None = None

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            values = self._read(x)
            for label in labels:
                self._ids.setdefault(label, len(self._ids))
            ids = torch.tensor([self._ids[label] for label in labels])
            if self._fitted:
                encoder, classifier = self._fitted
                encoder = encoder.adapted(values)
                classifier.learn(encoder(values), ids)
                self._fitted = encoder, classifier
                continue
            self._warmup.append((values, ids))
            if sum(len(ids) for _, ids in self._warmup) >= self._settings.warmup:
                self._fitted = self._fit()

    def predict(self, x: Inputs) -> Answers:
        encoder, classifier = self._fitted or self._fit()
        with torch.no_grad():
            logits = classifier.logits(encoder(self._read(x)))
        confidences, ids = logits.softmax(1).max(1)
        labels = np.array(list(self._ids))[ids.numpy()]
        return Answers.by_confidence(labels, confidences.numpy())

    def _read(self, x: Inputs) -> dict[str, Tensor]:
        batch = read_batch(x, self._settings)
        self._schema = self._schema or Schema.of(batch, self._settings)
        schema = self._schema.admit(batch, self._settings, may_grow=False)
        return schema.read(batch, self._settings)

    def _fit(self) -> tuple[Encoder, FeatureClassifier]:
        """Fit the stem on the warm-up samples, and teach them to a new classifier."""
        assert self._schema is not None
        inputs = [batch_values for batch_values, _ in self._warmup]
        ids = torch.cat([batch_ids for _, batch_ids in self._warmup])
        values = {name: torch.cat([each[name] for each in inputs]) for name in inputs[0]}
        first = {name: each[: self._settings.warmup] for name, each in values.items()}
        encoder = self._schema.fit_encoder(first, self._settings)
        classifier = self._build(encoder.shape, self._settings)
        classifier.learn(encoder(values), ids)
        return encoder, classifier


class StreamingLDA(FeatureClassifier):
    """A mean for each label and one pooled covariance (Hayes and Kanan, 2020).

    It equals the default selector without the directions that each component has of its own.
    """

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        width = math.prod(shape)
        self._ridge = settings.ridge
        self._counts = torch.zeros(0)
        self._sums = torch.zeros(0, width)
        self._products = torch.zeros(width, width)
        self._solved: tuple[Tensor, Tensor] | None = None

    def learn(self, features: Tensor, ids: Tensor) -> None:
        added = int(ids.max()) + 1 - len(self._counts)
        if added > 0:
            self._counts = F.pad(self._counts, (0, added))
            self._sums = F.pad(self._sums, (0, 0, 0, added))
        self._counts += ids.bincount(minlength=len(self._counts))
        self._sums.index_add_(0, ids, features)
        self._products.addmm_(features.T, features)
        self._solved = None

    def logits(self, features: Tensor) -> Tensor:
        self._solved = self._solved or self._solve()
        return F.linear(features, *self._solved)

    def _solve(self) -> tuple[Tensor, Tensor]:
        """Return the weights and the biases of the linear discriminant."""
        means = self._sums / self._counts[:, None]
        seen = self._counts.sum()
        covariance = (self._products - means.T @ self._sums) / seen
        # The learner shrinks its covariance by the same rule.
        ridge = self._ridge + len(covariance) / (10 * seen)
        covariance.diagonal().add_(ridge * covariance.diagonal().mean() + 1e-6)
        weights = torch.cholesky_solve(means.T, torch.linalg.cholesky(covariance)).T
        return weights, -(weights * means).sum(1) / 2


class Finetune(FeatureClassifier):
    """One expert's network, trained on each step's samples and nothing else."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        self._settings = settings
        self._network = network_for(shape, settings)
        self._optimizer = Adam(settings.learning_rate)
        self._weights = self._network.new_weights(torch.Generator().manual_seed(settings.seed))
        self._weights["head.weight"] = torch.zeros(0, self._network.head_width)
        self._weights["head.bias"] = torch.zeros(0)

    def learn(self, features: Tensor, ids: Tensor) -> None:
        added = int(ids.max()) + 1 - len(self._weights["head.bias"])
        if added > 0:
            self._weights["head.weight"] = F.pad(self._weights["head.weight"], (0, 0, 0, added))
            self._weights["head.bias"] = F.pad(self._weights["head.bias"], (0, added))
        size = self._settings.step_size
        for step in zip(features.split(size), ids.split(size), strict=True):
            self._step(*step)

    def logits(self, features: Tensor) -> Tensor:
        return self._forward(self._weights, features, training=False)

    def _forward(self, weights: Weights, features: Tensor, *, training: bool) -> Tensor:
        extracted = self._network.extract(weights, features, training)
        return dense(weights, "head", self._network.neck(weights, extracted))

    def _step(self, features: Tensor, ids: Tensor) -> None:
        self._optimizer.descend(
            self._weights,
            lambda weights: F.cross_entropy(self._forward(weights, features, training=True), ids),
        )


class ReservoirReplay(Finetune):
    """The same network, with each step joined by a minibatch from a reservoir of the stream."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__(shape, settings)
        self._random = np.random.default_rng(settings.seed)
        self._features = torch.zeros(settings.buffer_capacity, math.prod(shape))
        self._ids = torch.zeros(settings.buffer_capacity, dtype=torch.int64)
        self._seen = 0

    def _step(self, features: Tensor, ids: Tensor) -> None:
        capacity = len(self._ids)
        filled = min(self._seen, capacity)
        drawn = self._random.permutation(filled)[: self._settings.minibatch]
        super()._step(
            torch.cat([features, self._features[drawn]]), torch.cat([ids, self._ids[drawn]])
        )
        for row in range(len(ids)):
            slot = self._seen if self._seen < capacity else self._random.integers(self._seen + 1)
            if slot < capacity:
                self._features[slot] = features[row]
                self._ids[slot] = ids[row]
            self._seen += 1
