"""What learning is measured against: the field's usual baseline, and the machine's limit."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.bench.speed.ratios import seconds

# Slim ResNet-18, as in Lopez-Paz and Ranzato (2017): 20 base channels and a 3x3 first layer.
CHANNELS = (20, 20, 20, 40, 40, 80, 80, 160, 160)
NEW, REPLAYED = 10, 10
WARM_STEPS, TIMED_STEPS = 3, 40
MATRIX_SIDE = 1536


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(self.body(maps) + self.shortcut(maps))


def replay_rate(images: Tensor, labels: Tensor) -> float:
    """New images a second that experience replay learns, from float `[rows, C, H, W]`."""
    network = nn.Sequential(
        _convolution(images.shape[1], CHANNELS[0], 3),
        nn.ReLU(),
        *(Residual(*sizes) for sizes in pairwise(CHANNELS)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(CHANNELS[-1], int(labels.max()) + 1),
    ).to(images.device)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)

    def learn(steps: int) -> None:
        for _ in range(steps):
            rows = torch.randint(len(images), (NEW + REPLAYED,))
            loss = F.cross_entropy(network(images[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # Waits for a GPU.

    learn(WARM_STEPS)
    return NEW * TIMED_STEPS / seconds(lambda: learn(TIMED_STEPS))


def peak_flops(device: torch.device) -> float:
    """Operations a second in a large float32 matrix product, at best."""
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE, device=device)
    fastest = min(seconds(lambda: (matrix @ matrix)[0, 0].item()) for _ in range(5))
    return float(2 * MATRIX_SIDE**3 / fastest)


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))
