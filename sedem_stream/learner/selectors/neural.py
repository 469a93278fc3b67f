"""The paper's selector: one neural VAE for each expert, over that expert's own features."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ints, to_device, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.layers import Weights, copied, dense, new_layer
from sedem_stream.learner.experts.networks import Network
from sedem_stream.learner.selectors.interface import Scores
from sedem_stream.learner.training.optimizer import Adam
from sedem_stream.settings import Settings

# This bounds the posterior's log variance, so that a strange input cannot overflow it.
LOG_VARIANCE_LIMIT = 20.0
# Adam's usual rate. It is above the extractor's, so that a VAE keeps up with changing features.
LEARNING_RATE = 1e-3


def elbo(vae: Weights, features: Tensor, noise: Tensor | float = 0.0) -> Tensor:
    """Compute each sample's evidence lower bound (Kingma and Welling, 2014), as `[samples]`.

        ELBO(z) = -|decode(u) - z|² - KL(q(u | z) ‖ N(0, I))

    Args:
        vae: The encoder's and the decoder's weights.
        features: z, `[samples, width]`.
        noise: Standard normal draws, `[samples, latents]`, by which u is sampled from q. With the
            default, u is the mean of q, so that predictions are repeatable.
    """
    hidden = dense(vae, "encoder", features).tanh()
    mean, log_variance = dense(vae, "posterior", hidden).chunk(2, 1)
    log_variance = log_variance.clamp(-LOG_VARIANCE_LIMIT, LOG_VARIANCE_LIMIT)
    latent = mean + noise * (log_variance / 2).exp()
    decoded = dense(vae, "output", dense(vae, "decoder", latent).relu())
    kl_divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(1) / 2
    squared_error = (decoded - features).square().sum(1)
    return -squared_error - kl_divergence


@dataclass(frozen=True)
class NeuralScorer:
    """The `Scorer` of the neural selector.

    Attributes:
        width: The width of the features that an expert extracts.
        by_expert: Each VAE's weights, by its expert's id. An untrained expert has none yet.
    """

    width: int
    by_expert: dict[int, Weights] = field(default_factory=dict)

    gaussians = None

    def score(self, samples: Activations, table: ComponentTable) -> Scores:
        expert_elbos = [
            to_host_later(self._elbo(expert, samples)) for expert in table.active_experts
        ]
        elbos = np.full((len(samples), len(table.labels)), -np.inf, np.float32)
        for fetch, (_, components) in zip(expert_elbos, table.by_owner, strict=True):
            # The VAE knows no labels, so the expert's components share its likelihood evenly.
            elbos[:, components] = fetch()[:, None] - np.log(len(components))
        return Scores(elbos, samples.features)

    def novelty(self, label_elbos: Floats) -> Floats:
        """Map the lowest loss onto 0 to 1, so that a loss of 1 for each feature gives a half."""
        losses = -label_elbos.max(1)
        return losses / (losses + self.width)

    def _elbo(self, expert: Expert, samples: Activations) -> Tensor:
        features = expert.own_features(samples)
        if expert.id not in self.by_expert:
            # An untrained VAE is taken to decode everything to zero.
            return -features.square().sum(1)
        return elbo(self.by_expert[expert.id], features)


@dataclass
class NeuralSelector:
    """SEDEM's selector (Ye and Bors, 2023), which trains the newest expert's VAE by gradient.

    The VAE sees the same minibatches as its expert, and sends no gradient into the expert. Each
    VAE models a different feature space, so their ELBOs are hard to compare for a single sample.
    That is why the default is `LinearSelector`.
    """

    settings: Settings
    scorer: NeuralScorer
    optimizer: Adam

    @classmethod
    def blank(cls, width: int, network: Network, settings: Settings, device: torch.device) -> Self:
        return cls(settings, NeuralScorer(network.width), Adam(LEARNING_RATE))

    def observe(self, features: Tensor, whitened: Tensor, components: Ints) -> None:
        """Do nothing, since this selector learns only from the buffer."""

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        for features in minibatches:
            self._update(expert, features, generator)

    def unlearn(self, features: Tensor, components: Ints) -> None:
        """Do nothing, since a gradient step cannot be taken back."""

    def retain(self, table: ComponentTable) -> None:
        expert_ids = {expert.id for expert in table.experts}
        kept = {id_: vae for id_, vae in self.scorer.by_expert.items() if id_ in expert_ids}
        self.scorer = NeuralScorer(self.scorer.width, kept)

    def _update(self, expert_id: int, features: Tensor, generator: torch.Generator) -> None:
        """Take one gradient step up the mean ELBO of a minibatch."""
        vae = self.scorer.by_expert.get(expert_id)
        if vae is None:
            vae = self._new_vae(generator, features.device)
            self.optimizer = Adam(LEARNING_RATE)
        noise = torch.randn(len(features), self.settings.latents, generator=generator)
        noise = to_device(noise, features.device)
        vae = copied(vae)
        self.optimizer.descend(vae, lambda weights: -elbo(weights, features, noise).mean())
        self.scorer = NeuralScorer(self.scorer.width, self.scorer.by_expert | {expert_id: vae})

    def _new_vae(self, generator: torch.Generator, device: torch.device) -> Weights:
        width = self.scorer.width
        latents = self.settings.latents
        hidden = self.settings.hidden_units
        weights = (
            new_layer("encoder", (hidden, width), generator)
            | new_layer("posterior", (2 * latents, hidden), generator)
            | new_layer("decoder", (hidden, latents), generator)
            | new_layer("output", (width, hidden), generator)
        )
        return {name: weight.to(device) for name, weight in weights.items()}
