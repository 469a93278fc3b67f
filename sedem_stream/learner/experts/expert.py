"""One expert: a feature extractor, a knowledge mask over its parents' features, and a head."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Ints, take
from sedem_stream.learner.experts.layers import Weights, dense
from sedem_stream.learner.experts.networks import Network
from sedem_stream.settings import Settings

HEAD_WEIGHTS = ("head.weight", "head.bias")


@dataclass
class Activations:
    """Some samples' features, with a cache of what each expert extracts from them.

    Attributes:
        features: `[samples, width]`. The stem's output.
        extracted: The outputs of the extractors that have run, by expert id. Each is
            `[samples, network.width]`.
    """

    features: Tensor
    extracted: dict[int, Tensor] = field(default_factory=dict)

    def __len__(self) -> int:
        return self.features.shape[0]

    def __getitem__(self, rows: Ints) -> "Activations":
        """Copy some samples, with what has been extracted from them."""
        extracted = {expert: take(values, rows) for expert, values in self.extracted.items()}
        return Activations(take(self.features, rows), extracted)

    def extracted_by(self, expert_id: int, network: Network, weights: Weights) -> Tensor:
        """Run an expert's extractor on the samples, unless it has run already."""
        if expert_id not in self.extracted:
            self.extracted[expert_id] = network.extract(weights, self.features)
        return self.extracted[expert_id]


@dataclass(frozen=True)
class Expert:
    """A classifier that reuses the features of older, frozen experts (Ye and Bors, 2023).

    The *knowledge mask* m has one trainable weight for each parent's extractor, and a last one for
    the expert's own. With f the extractors and h the stem's features:

        logits = head(neck(Σ softmax(m)ᵢ · fᵢ(h)))

    An expert never changes. Training makes a new one, so snapshots can share the old.

    Attributes:
        id: Its number, which is larger than every older expert's.
        born_at: The number of samples that had been seen when it was added.
        network: The architecture of the extractor and the neck.
        weights: The weights of the extractor, the mask, the neck and the head.
        parents: The weights of the frozen experts that the mask reaches, by expert id.
        slots: `[outputs]`. The component that each of the head's outputs stands for.
        samples: How many samples of its own components it has been trained on.
    """

    id: int
    born_at: int
    network: Network
    weights: Weights
    parents: dict[int, Weights]
    slots: Ints
    samples: int = 0

    @classmethod
    def untrained(
        cls,
        older: Sequence["Expert"],
        network: Network,
        now: int,
        settings: Settings,
        generator: torch.Generator,
        device: torch.device,
    ) -> Self:
        """Create an untrained expert with no outputs, whose parents are the latest of `older`."""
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
        """All weights but the head's, which is what a later expert keeps of this one."""
        return {name: weight for name, weight in self.weights.items() if name not in HEAD_WEIGHTS}

    def own_features(self, samples: Activations) -> Tensor:
        return samples.extracted_by(self.id, self.network, self.weights)

    def inherited_features(self, samples: Activations) -> dict[int, Tensor]:
        """Return what each parent extracts from the samples, which `samples` also caches."""
        return {
            parent: samples.extracted_by(parent, self.network, weights)
            for parent, weights in self.parents.items()
        }

    def logits(self, samples: Activations) -> Tensor:
        """Run the whole network, and return `[samples, outputs]`."""
        return self.classify(self.weights, self.own_features(samples), samples)

    def classify(self, weights: Weights, own_features: Tensor, samples: Activations) -> Tensor:
        """Run the mask, the neck and the head under `weights`, which extracted `own_features`."""
        mixed = own_features
        if self.parents:
            stacked = torch.stack([*self.inherited_features(samples).values(), own_features])
            shares = weights["knowledge_mask"].softmax(0)
            mixed = (shares @ stacked.flatten(1)).view_as(own_features)
        return dense(weights, "head", self.network.neck(weights, mixed))

    def with_output(self, component: int) -> Self:
        """Give the head one more output, for `component`. Its weights start at zero."""
        head = {
            "head.weight": F.pad(self.weights["head.weight"], (0, 0, 0, 1)),
            "head.bias": F.pad(self.weights["head.bias"], (0, 1)),
        }
        return replace(self, weights=self.weights | head, slots=np.append(self.slots, component))

    def without(self, components: Ints) -> Self:
        """Drop any outputs that the head has for `components`."""
        kept = np.flatnonzero(~np.isin(self.slots, components))
        if len(kept) == len(self.slots):
            return self
        head = {name: take(self.weights[name], kept) for name in HEAD_WEIGHTS}
        return replace(self, weights=self.weights | head, slots=self.slots[kept])
