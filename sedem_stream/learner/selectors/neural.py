"""The published selector: one neural VAE for each expert, over that expert's own features."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, to_device, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.layers import Weights, copied, dense, new_layer
from sedem_stream.learner.experts.networks import Network
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.training.optimizer import Adam
from sedem_stream.settings import Settings

# Bounds the posterior's log variance, so that a strange input cannot overflow it.
LOG_VARIANCE_LIMIT = 20.0
# Faster than the extractor's, so that a VAE keeps up with the features that it models.
LEARNING_RATE = 1e-3


def elbo(vae: Weights, features: Tensor, noise: Tensor | float = 0.0) -> Tensor:
    """The bound under squared error, `[rows]`. With no noise it decodes the posterior's mean."""
    posterior = dense(vae, "posterior", dense(vae, "encoder", features).tanh())
    mean, log_variance = posterior.chunk(2, 1)
    log_variance = log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
    latent = mean + noise * (log_variance / 2).exp()
    decoded = dense(vae, "output", dense(vae, "decoder", latent).relu())
    divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
    return -(decoded - features).square().sum(1) - divergence


@dataclass(frozen=True)
class Vaes:
    width: int
    by_expert: dict[int, Weights] = field(default_factory=dict)
    gaussians = None

    def score(self, samples: Activations, table: ComponentTable) -> Scores:
        elbos = np.full((len(samples), len(table.labels)), -np.inf, np.float32)
        bounds = [to_host_later(self._bound(expert, samples)) for expert in table.serving]
        for bound, (_, owned) in zip(bounds, table.by_owner, strict=True):
            # The VAE knows no labels, so the expert's components share its likelihood evenly.
            elbos[:, owned] = bound()[:, None] - np.log(len(owned))
        return Scores(elbos, samples.features)

    def novelty(self, label_elbos: Floats) -> Floats:
        magnitudes = -label_elbos.max(1)
        return magnitudes / (magnitudes + self.width)

    def _bound(self, expert: Expert, samples: Activations) -> Tensor:
        features, vae = expert.own_features(samples), self.by_expert.get(expert.id)
        return elbo(vae, features) if vae else -features.square().sum(1)


@dataclass
class NeuralSelector:
    settings: Settings
    scorer: Vaes
    optimizer: Adam

    @classmethod
    def blank(cls, width: int, network: Network, settings: Settings, device: torch.device) -> Self:
        return cls(settings, Vaes(network.width), Adam(LEARNING_RATE))

    def observe(self, features: Tensor, whitened: Tensor, components: Ids) -> None:
        """It learns from the buffer alone."""

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        for extracted in minibatches:
            self._update(expert, extracted, generator)

    def unlearn(self, features: Tensor, components: Ids) -> None:
        """A gradient step cannot be taken back."""

    def retain(self, table: ComponentTable) -> None:
        ids = {expert.id for expert in table.experts}
        kept = {id: vae for id, vae in self.scorer.by_expert.items() if id in ids}
        self.scorer = Vaes(self.scorer.width, kept)

    def _update(self, expert_id: int, extracted: Tensor, generator: torch.Generator) -> None:
        vae = self.scorer.by_expert.get(expert_id)
        if vae is None:
            vae = self._new_vae(generator, extracted.device)
            self.optimizer = Adam(LEARNING_RATE)
        noise = torch.randn(len(extracted), self.settings.latents, generator=generator)
        noise = to_device(noise, extracted.device)
        vae = copied(vae)
        self.optimizer.descend(vae, lambda trial: -elbo(trial, extracted, noise).mean())
        self.scorer = Vaes(self.scorer.width, self.scorer.by_expert | {expert_id: vae})

    def _new_vae(self, generator: torch.Generator, device: torch.device) -> Weights:
        width, latents = self.scorer.width, self.settings.latents
        hidden = self.settings.hidden_units
        weights = (
            new_layer("encoder", (hidden, width), generator)
            | new_layer("posterior", (2 * latents, hidden), generator)
            | new_layer("decoder", (hidden, latents), generator)
            | new_layer("output", (width, hidden), generator)
        )
        return {name: weight.to(device) for name, weight in weights.items()}
