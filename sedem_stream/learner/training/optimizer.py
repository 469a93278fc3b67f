"""Adam over a dictionary of weights."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

# The functional form lets us store its state, and does not import torch's compiler.
from torch.optim.adam import adam

from sedem_stream.device import IN_PLACE
from sedem_stream.learner.experts.layers import STATISTIC_SUFFIXES, Weights

# The moments of idle weights decay into denormal floats, which a CPU handles many times slower. So
# negligible ones are zeroed at this interval, in which a first moment falls by a factor of 10⁶.
FLUSH_INTERVAL_UPDATES = 128
NEGLIGIBLE_MOMENT = 1e-30


def gradients(weights: Weights, loss: Callable[[Weights], Tensor]) -> tuple[Weights, Tensor]:
    """Return the gradient of `loss` for each trainable weight, and the value of `loss`."""
    leaves = {
        name: weight.detach().requires_grad_()
        for name, weight in weights.items()
        if not name.endswith(STATISTIC_SUFFIXES)
    }
    with torch.enable_grad():
        value = loss(weights | leaves)
    found = torch.autograd.grad(value, list(leaves.values()), materialize_grads=True)
    grads = {name: grad.contiguous() for name, grad in zip(leaves, found, strict=True)}
    return grads, value.detach()


@dataclass
class Adam:
    """Adam (Kingma and Ba, 2015), with its usual constants and no weight decay.

    Attributes:
        learning_rate: The step size, unless `descend` scales it.
        moments: For each weight, its gradient's running mean and running mean square, and its own
            count of updates.
        updates: The number of steps taken.
    """

    learning_rate: float
    moments: dict[str, tuple[Tensor, Tensor, Tensor]] = field(
        default_factory=dict, metadata=IN_PLACE
    )
    updates: int = 0

    def descend(
        self, weights: Weights, loss: Callable[[Weights], Tensor], rate_scale: float = 1.0
    ) -> Tensor:
        """Take one step, which changes `weights` in place. Return the loss before the step."""
        grads, value = gradients(weights, loss)
        moments = [self._moments_for(name, grad) for name, grad in grads.items()]
        means, squares, counts = zip(*moments, strict=True)
        adam(
            params=[weights[name] for name in grads],
            grads=list(grads.values()),
            exp_avgs=list(means),
            exp_avg_sqs=list(squares),
            max_exp_avg_sqs=[],
            state_steps=list(counts),
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate_scale * self.learning_rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        self.updates += 1
        if self.updates % FLUSH_INTERVAL_UPDATES == 0:
            for moment in means + squares:
                moment.masked_fill_(moment.abs() < NEGLIGIBLE_MOMENT, 0)
        return value

    def _moments_for(self, name: str, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # A head changes shape when it gains a label, and then starts afresh.
        if name not in self.moments or self.moments[name][0].shape != grad.shape:
            self.moments[name] = torch.zeros_like(grad), torch.zeros_like(grad), grad.new_zeros(())
        return self.moments[name]
