"""Each component's running sums. Nothing in them decays, which is why no label is forgotten."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import take, to_device
from sedem_stream.learner.groups import Groups

# These copy, since a view would keep the other components' rows alive. torch types them wrongly.
unbind_copy = cast(Callable[[Tensor], list[Tensor]], torch.unbind_copy)
split_copy = cast(Callable[[Tensor, list[int]], list[Tensor]], torch.split_with_sizes_copy)


@dataclass
class RunningSums:
    """The mean and the scatter of one component's samples, in the stem's coordinates.

    The scatter matrix, which sums the residuals' outer products, would take width² values. So it
    is kept as R'R, where R is a short sketch followed by the pending residuals. From time to time
    `sketch.update_sketches` compresses R into a new sketch.

    Attributes:
        mean: `[width]`. It is float64, so that the billionth sample still moves it.
        sketch: `[rows, width]`. Its scatter approximates that of the first `sketched` residuals.
        count: The number of samples in the mean.
        pending: The residuals that are not in the sketch yet, in parts of `[samples, width]`.
        sketched: How many of the samples are in the sketch.
        factored: The count when the pooled covariance was last factored.
        last_seen: The pooled covariance's count when this component last had a sample.
        whitened: The last parts of `pending` in whitened coordinates. It lacks those that came
            before the covariance was last factored.
    """

    mean: Tensor
    sketch: Tensor
    count: int = 0
    pending: list[Tensor] = field(default_factory=list)
    sketched: int = 0
    factored: int = 0
    last_seen: int = 0
    whitened: list[Tensor] = field(default_factory=list)

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        return cls(
            mean=torch.zeros(width, dtype=torch.float64, device=device),
            sketch=torch.zeros(0, width, device=device),
        )

    @property
    def pending_count(self) -> int:
        return self.count - self.sketched

    @property
    def height(self) -> int:
        """The number of rows in R: those of the sketch, and the pending residuals."""
        return self.sketch.shape[0] + self.pending_count

    def remove(self, rows: Tensor) -> None:
        """Take samples out of the count and the mean. The scatter keeps them."""
        self.count -= len(rows)
        self.sketched -= len(rows)
        self.mean = self.mean + (self.mean - rows).sum(0) / self.count


def accumulate(
    sums: list[RunningSums], groups: Groups, rows: Tensor, whitened: Tensor, whitened_means: Tensor
) -> Tensor:
    """Add a batch to several components' sums, with one set of tensor operations for them all.

    If m samples with mean b join n samples with mean a, the scatter gains the batch's own scatter
    plus nm / (n + m) · (b - a)(b - a)' (Chan et al., 1979). That is exactly the scatter of

        residual = x - b + sqrt(n / (n + m)) · (b - a)

    Args:
        sums: The sums of the components in `groups.keys`, which are changed in place.
        groups: The samples, grouped by component.
        rows: `[samples, width]`.
        whitened: The same samples in whitened coordinates.
        whitened_means: `[components, width]`. The means before this batch, whitened.

    Returns:
        The residuals, `[samples, width]`, component after component.
    """
    device = rows.device
    group_indices = groups.group_indices
    old_counts = np.array([each.count for each in sums])[:, None]
    batch_counts = groups.sizes[:, None]
    is_member = np.arange(len(sums))[:, None] == group_indices
    averaging = to_device((is_member / batch_counts).astype(np.float32), device)
    old_shares = to_device(old_counts / (old_counts + batch_counts), device)

    def residuals_and_shifts(samples: Tensor, old_means: Tensor) -> tuple[Tensor, Tensor]:
        grouped = take(samples, groups.members)
        batch_means = averaging @ grouped
        shifts = batch_means - old_means
        origins = (batch_means - old_shares.sqrt() * shifts).float()
        return grouped.sub_(take(origins, group_indices)), shifts

    means = torch.stack([each.mean for each in sums])
    residuals, shifts = residuals_and_shifts(rows, means)
    # Whitening is linear, so this saves the sketch's next update from whitening the residuals.
    whitened_residuals, _ = residuals_and_shifts(whitened, whitened_means)

    new_means = unbind_copy(means.addcmul_(1 - old_shares, shifts))
    sizes = groups.sizes.tolist()
    parts = split_copy(residuals, sizes)
    whitened_parts = split_copy(whitened_residuals, sizes)
    for index, each in enumerate(sums):
        each.mean = new_means[index]
        each.count += sizes[index]
        each.pending.append(parts[index])
        each.whitened.append(whitened_parts[index])
    return residuals
