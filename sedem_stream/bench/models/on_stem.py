"""Baselines that read a preset's stem and share its settings, but have no experts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.bench.models import Answers, LabelledBatch, Model
from sedem_stream.datasets.dataset import Batch
from sedem_stream.features.inputs import Schema, read_batch
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner import Settings
from sedem_stream.learner.experts.layers import Weights, dense
from sedem_stream.learner.experts.networks import network_for
from sedem_stream.learner.training.optimizer import Adam


class Classifier(ABC):
    """Learns from features `[rows, width]` and label ids `[rows]`, counted up from 0."""

    @abstractmethod
    def learn(self, features: Tensor, ids: Tensor) -> None: ...

    @abstractmethod
    def logits(self, features: Tensor) -> Tensor: ...


class OnStem(Model):
    """A classifier behind a stem that is fitted as the learner's is, on the first samples."""

    def __init__(
        self, build: Callable[[tuple[int, ...], Settings], Classifier], settings: Settings
    ) -> None:
        self._build, self._settings = build, settings
        self._ids: dict[int | str, int] = {}
        self._schema: Schema | None = None
        self._warmup: list[tuple[dict[str, Tensor], Tensor]] = []
        self._fitted: tuple[Encoder, Classifier] | None = None

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            values = self._read(x)
            ids = torch.tensor([self._ids.setdefault(label, len(self._ids)) for label in labels])
            if self._fitted:
                encoder, classifier = self._fitted
                encoder = encoder.adapted(values)
                classifier.learn(encoder(values), ids)
                self._fitted = encoder, classifier
                continue
            self._warmup.append((values, ids))
            if sum(len(ids) for _, ids in self._warmup) >= self._settings.warmup:
                self._fitted = self._fit()

    def predict(self, x: Batch) -> Answers:
        encoder, classifier = self._fitted or self._fit()
        with torch.no_grad():
            confidences, ids = classifier.logits(encoder(self._read(x))).softmax(1).max(1)
        return Answers.by_confidence(np.array(list(self._ids))[ids.numpy()], confidences.numpy())

    def _read(self, x: Batch) -> dict[str, Tensor]:
        batch = read_batch(x, self._settings)
        self._schema = self._schema or Schema.of(batch, self._settings)
        return self._schema.admit(batch, self._settings, may_grow=False).read(batch, self._settings)

    def _fit(self) -> tuple[Encoder, Classifier]:
        assert self._schema is not None
        inputs, ids = [part[0] for part in self._warmup], torch.cat([p[1] for p in self._warmup])
        values = {name: torch.cat([each[name] for each in inputs]) for name in inputs[0]}
        first = {name: each[: self._settings.warmup] for name, each in values.items()}
        encoder = self._schema.fit_encoder(first, self._settings)
        classifier = self._build(encoder.shape, self._settings)
        classifier.learn(encoder(values), ids)
        return encoder, classifier


class StreamingLDA(Classifier):
    """A mean for each label and one pooled covariance (Hayes and Kanan, 2020).

    It is the default learner without its experts' networks and its components' own directions.
    """

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        self._ridge, width = settings.ridge, math.prod(shape)
        self._counts = torch.zeros(0)
        self._sums = torch.zeros(0, width)
        self._products = torch.zeros(width, width)
        self._solved: tuple[Tensor, Tensor] | None = None

    def learn(self, features: Tensor, ids: Tensor) -> None:
        if (added := int(ids.max()) + 1 - len(self._counts)) > 0:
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
        means, seen = self._sums / self._counts[:, None], self._counts.sum()
        covariance = (self._products - means.T @ self._sums) / seen
        ridge = self._ridge + len(covariance) / (10 * seen)  # As in the learner.
        covariance.diagonal().add_(ridge * covariance.diagonal().mean() + 1e-6)
        weights = torch.cholesky_solve(means.T, torch.linalg.cholesky(covariance)).T
        return weights, -(weights * means).sum(1) / 2


class Finetune(Classifier):
    """One expert's network, trained on each step's samples and nothing else."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        self._settings, self._network = settings, network_for(shape, settings)
        self._optimizer = Adam(settings.learning_rate)
        self._weights = self._network.new_weights(torch.Generator().manual_seed(settings.seed))
        self._weights["head.weight"] = torch.zeros(0, self._network.head_width)
        self._weights["head.bias"] = torch.zeros(0)

    def learn(self, features: Tensor, ids: Tensor) -> None:
        if (added := int(ids.max()) + 1 - len(self._weights["head.bias"])) > 0:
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


class Replay(Finetune):
    """The same network, with each step joined by a minibatch from a reservoir of the stream."""

    def __init__(self, shape: tuple[int, ...], settings: Settings) -> None:
        super().__init__(shape, settings)
        self._random = np.random.default_rng(settings.seed)
        self._features = torch.zeros(settings.buffer_capacity, math.prod(shape))
        self._ids = torch.zeros(settings.buffer_capacity, dtype=torch.int64)
        self._seen = 0

    def _step(self, features: Tensor, ids: Tensor) -> None:
        capacity = len(self._ids)
        drawn = self._random.permutation(min(self._seen, capacity))[: self._settings.minibatch]
        super()._step(
            torch.cat([features, self._features[drawn]]), torch.cat([ids, self._ids[drawn]])
        )
        for row in range(len(ids)):
            slot = self._seen if self._seen < capacity else self._random.integers(self._seen + 1)
            if slot < capacity:
                self._features[slot], self._ids[slot] = features[row], ids[row]
            self._seen += 1
