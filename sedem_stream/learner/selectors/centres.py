"""The components' means and total variances, in whitened coordinates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, take, to_device, to_host
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.selectors.covariance import whiten

# These three are judgements. A spread is a moving average, since the whitening changes under it.
SPREAD_WINDOW_SAMPLES = 256
LATEST_SPREAD_WINDOW_SAMPLES = 64
# A component's spread is shrunk towards the typical one, which counts as this many samples.
SPREAD_PRIOR_SAMPLES = 2


@dataclass(frozen=True)
class Centres:
    """Each component's mean, and an estimate of how far that is from its true mean.

    A component's *spread* is its total variance: the trace of its covariance. A mean of n samples
    has an expected squared error of spread / n, which adds to every sample's squared distance
    from it. The ELBO subtracts that error, or a label with few samples would never win.

    Attributes:
        counts: `[components]`. The number of samples in each mean.
        means: `[components, width]`.
        spreads: `[components]`.
        latest_spread: The spread of the latest samples, pooled over their components. It caps the
            typical spread, since older ones were measured under a whitening that fitted worse.
    """

    counts: Ints
    means: Tensor
    spreads: Floats
    latest_spread: float | None = None

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        return cls(
            counts=np.zeros(0, np.int64),
            means=torch.zeros(0, width, device=device),
            spreads=np.zeros(0),
        )

    def means_of(self, components: Ints) -> Tensor:
        """Return the means of ascending `components`, with zeros for those that are new."""
        known = take(self.means, components[components < len(self.counts)])
        return F.pad(known, (0, 0, 0, len(components) - len(known)))

    def with_samples(
        self, rows: Tensor, components: Ints, factor: Tensor | None = None
    ) -> "Centres":
        """Add samples to the counts and the means. `with_residuals` then updates the spreads.

        Args:
            rows: `[samples, width]`.
            components: `[samples]`. A component past the last one is created.
            factor: The Cholesky factor that whitens `rows`, unless they are whitened already.
        """
        device = rows.device
        groups = Groups.by(components)
        created = max(int(groups.keys[-1]) + 1 - len(self.counts), 0)
        counts = np.append(self.counts, np.zeros(created, np.int64))
        counts[groups.keys] += groups.sizes

        # Each sample's weight in each new mean is `[groups, samples]`. The old mean gets the rest.
        is_member = groups.keys[:, None] == components
        weights = (is_member / counts[components]).astype(np.float32)
        old_weights = 1 - weights.sum(1, keepdims=True)
        # Whitening is linear, so it is enough to whiten one weighted sum for each component.
        new_parts = whiten(to_device(weights, device) @ rows, factor)
        means = F.pad(self.means, (0, 0, 0, created))
        old_parts = take(means, groups.keys) * to_device(old_weights, device)
        means.index_copy_(0, to_device(groups.keys, device), old_parts.add_(new_parts))

        spreads = np.append(self.spreads, np.zeros(created))
        return Centres(counts, means, spreads, self.latest_spread)

    def squared_residuals(self, whitened: Tensor, components: Ints) -> Tensor:
        """Compute each sample's squared distance from its component's mean."""
        residuals = take(self.means, components).sub_(whitened)
        return residuals.square_().sum(1)

    def with_residuals(self, squared_residuals: Floats, components: Ints) -> Self:
        """Update the spreads with samples that are already in the means."""
        added = np.bincount(components, minlength=len(self.counts))
        scatter = np.bincount(components, squared_residuals, minlength=len(self.counts))
        # Old and new are weighted by their degrees of freedom. Fitting a mean costs one.
        new_degrees = added * (1 - 1 / np.maximum(self.counts, 1))
        old_degrees = (self.counts - added - 1).clip(0, SPREAD_WINDOW_SAMPLES)
        degrees = np.maximum(old_degrees + new_degrees, 0.5)
        spreads = (old_degrees * self.spreads + scatter) / degrees
        latest_spread = self._next_latest_spread(scatter.sum(), new_degrees.sum())
        return replace(self, spreads=spreads, latest_spread=latest_spread)

    def with_spreads(self, spreads: dict[int, float]) -> Self:
        """Replace some components' spreads."""
        updated = self.spreads.copy()
        updated[list(spreads)] = list(spreads.values())
        return replace(self, spreads=updated)

    def without(self, components: Ints) -> "Centres":
        """Reset `components` to having no sample."""
        is_kept = ~np.isin(np.arange(len(self.counts)), components)
        means = self.means.index_fill(0, to_device(components, self.means.device), 0)
        return Centres(self.counts * is_kept, means, self.spreads * is_kept, self.latest_spread)

    @cached_property
    def mean_errors(self) -> Floats:
        """`[components]`. The expected squared error of each mean."""
        degrees = (self.counts - 1).clip(0, SPREAD_WINDOW_SAMPLES)
        scatters = degrees * self.spreads
        typical = scatters.sum() / max(degrees.sum(), 1)
        if self.latest_spread is not None:
            # An overestimate would give other labels' samples to a component that has few.
            typical = min(typical, self.latest_spread)
        shrunk = (scatters + SPREAD_PRIOR_SAMPLES * typical) / (degrees + SPREAD_PRIOR_SAMPLES)
        return shrunk / np.maximum(self.counts, 1)

    @cached_property
    def squared_norms(self) -> Floats:
        """`[components]`. The squared norm of each mean, less its expected squared error."""
        return to_host(self.means.square().sum(1)) - self.mean_errors

    def _next_latest_spread(self, scatter: float, degrees: float) -> float | None:
        if not degrees:
            return self.latest_spread
        if self.latest_spread is None:
            return float(scatter / degrees)
        window = LATEST_SPREAD_WINDOW_SAMPLES
        return float((window * self.latest_spread + scatter) / (window + degrees))
