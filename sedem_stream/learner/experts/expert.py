"""One expert: a feature extractor, a knowledge mask over its parents' features, and a head."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Ids, take
from sedem_stream.learner.experts.layers import Weights, dense
from sedem_stream.learner.experts.networks import Network
from sedem_stream.settings import Settings

HEAD = ("head.weight", "head.bias")


@dataclass
class Activations:
    """Some samples' stem features, and what each expert extracts from them, computed once."""

    features: Tensor
    extracted: dict[int, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.features.shape[0]

    def __getitem__(self, rows: Ids) -> "Activations":
        """A copy of some rows."""
        extracted = {expert: take(values, rows) for expert, values in self.extracted.items()}
        return Activations(take(self.features, rows), extracted)

    def of(self, expert_id: int, network: Network, weights: Weights) -> Tensor:
        if expert_id not in self.extracted:
            self.extracted[expert_id] = network.extract(weights, self.features)
        return self.extracted[expert_id]


@dataclass(frozen=True)
class Expert:
    id: int
    born_at: int
    network: Network
    weights: Weights
    parents: dict[int, Weights]
    """The frozen experts that the knowledge mask reaches, by id."""
    slots: Ids
    """The component behind each of the head's outputs."""
    samples: int = 0

    @classmethod
    def after(
        cls,
        older: Sequence["Expert"],
        network: Network,
        now: int,
        settings: Settings,
        generator: torch.Generator,
        device: torch.device,
    ) -> Self:
        """An untrained expert, whose mask reaches the latest of its `older`."""
        parents = older[max(len(older) - settings.mask_parents, 0) :]
        mask = [0.0] * len(parents) + [settings.mask_head_start]
        weights = network.new_weights(generator) | {
            "knowledge_mask": torch.tensor(mask, dtype=torch.float32),
            "head.weight": torch.zeros(0, network.head_width),
            "head.bias": torch.zeros(0),
        }
        return cls(
            id=older[-1].id + 1 if older else 0,
            born_at=now,
            network=network,
            weights={name: weight.to(device) for name, weight in weights.items()},
            parents={parent.id: parent.extractor for parent in parents},
            slots=np.zeros(0, np.int64),
        )

    @property
    def extractor(self) -> Weights:
        return {name: weight for name, weight in self.weights.items() if name not in HEAD}

    def own_features(self, samples: Activations) -> Tensor:
        return samples.of(self.id, self.network, self.weights)

    def inherited_features(self, samples: Activations) -> dict[int, Tensor]:
        return {id: samples.of(id, self.network, weights) for id, weights in self.parents.items()}

    def logits(self, samples: Activations) -> Tensor:
        """The head's output, `[rows, slots]`."""
        return self.classify(self.weights, self.own_features(samples), samples)

    def classify(self, weights: Weights, own: Tensor, samples: Activations) -> Tensor:
        """The head's output under `weights`, given the features that they extract."""
        mixed = own
        if self.parents:
            features = torch.stack([*self.inherited_features(samples).values(), own])
            mixed = (weights["knowledge_mask"].softmax(0) @ features.flatten(1)).view_as(own)
        return dense(weights, "head", self.network.neck(weights, mixed))

    def with_slot(self, component: int) -> Self:
        weight, bias = (self.weights[name] for name in HEAD)
        head = {"head.weight": F.pad(weight, (0, 0, 0, 1)), "head.bias": F.pad(bias, (0, 1))}
        return replace(self, weights=self.weights | head, slots=np.append(self.slots, component))

    def without(self, components: Ids) -> Self:
        kept = np.flatnonzero(~np.isin(self.slots, components))
        if len(kept) == len(self.slots):
            return self
        head = {name: take(self.weights[name], kept) for name in HEAD}
        return replace(self, weights=self.weights | head, slots=self.slots[kept])
