"""Experience replay on a slim ResNet-18, which is the usual baseline of online learning."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.bench.measurement import wall_seconds

# Slim ResNet-18, as in Lopez-Paz and Ranzato (2017): 20 base channels and a 3x3 first layer.
CHANNELS = (20, 20, 20, 40, 40, 80, 80, 160, 160)
NEW_IMAGES_PER_STEP = 10
REPLAYED_IMAGES_PER_STEP = 10
WARM_UP_STEPS = 3


class ResidualBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride), nn.ReLU(), _convolution(outputs, outputs, 3)
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return F.relu(self.body(maps) + self.shortcut(maps))


def replay_rate(images: Tensor, labels: Tensor, timed_steps: int) -> float:
    """Return the new images that replay learns in a second. `images` is float `[rows, C, H, W]`."""
    network = nn.Sequential(
        _convolution(images.shape[1], CHANNELS[0], 3),
        nn.ReLU(),
        *(ResidualBlock(*sizes) for sizes in pairwise(CHANNELS)),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(CHANNELS[-1], int(labels.max()) + 1),
    ).to(images.device)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)

    def learn(steps: int) -> None:
        for _ in range(steps):
            rows = torch.randint(len(images), (NEW_IMAGES_PER_STEP + REPLAYED_IMAGES_PER_STEP,))
            loss = F.cross_entropy(network(images[rows]), labels[rows])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()  # This waits for a GPU to finish.

    learn(WARM_UP_STEPS)
    return NEW_IMAGES_PER_STEP * timed_steps / wall_seconds(lambda: learn(timed_steps))


def _convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))
