"""Adam over a dictionary of weights."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

# The functional form keeps its state in our hands, and does not import torch's compiler.
from torch.optim.adam import adam

from sedem_stream.device import IN_PLACE
from sedem_stream.learner.experts.layers import STATISTICS, Weights

# The moments of idle weights decay into denormal floats, which a CPU handles many times slower.
FLUSH_INTERVAL = 128
NEGLIGIBLE = 1e-30


def gradients(weights: Weights, loss: Callable[[Weights], Tensor]) -> tuple[Weights, Tensor]:
    """The gradient of `loss` for each weight that it uses, and its value."""
    leaves = {
        name: weight.detach().requires_grad_()
        for name, weight in weights.items()
        if not name.endswith(STATISTICS)
    }
    with torch.enable_grad():
        value = loss(weights | leaves)
    found = torch.autograd.grad(value, list(leaves.values()), materialize_grads=True)
    grads = {name: grad.contiguous() for name, grad in zip(leaves, found, strict=True)}
    return grads, value.detach()


@dataclass
class Adam:
    learning_rate: float
    moments: dict[str, tuple[Tensor, Tensor, Tensor]] = field(
        default_factory=dict, metadata=IN_PLACE
    )
    """For each weight, its gradient's running mean and mean square, and its count of updates."""
    updates: int = 0

    def descend(
        self, weights: Weights, loss: Callable[[Weights], Tensor], stride: float = 1.0
    ) -> Tensor:
        """Move `weights` in place, by `stride` times the rate. Returns the loss before."""
        grads, value = gradients(weights, loss)
        moments = (self._moments_for(name, grad) for name, grad in grads.items())
        means, squares, counts = map(list, zip(*moments, strict=True))
        adam(
            [weights[name] for name in grads],
            list(grads.values()),
            means,
            squares,
            [],
            counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=stride * self.learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        self.updates += 1
        if self.updates % FLUSH_INTERVAL == 0:
            for moment in means + squares:
                moment.masked_fill_(moment.abs() < NEGLIGIBLE, 0)
        return value

    def _moments_for(self, name: str, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # A head changes shape when it gains a label, and then starts afresh.
        if name not in self.moments or self.moments[name][0].shape != grad.shape:
            self.moments[name] = torch.zeros_like(grad), torch.zeros_like(grad), grad.new_zeros(())
        return self.moments[name]
