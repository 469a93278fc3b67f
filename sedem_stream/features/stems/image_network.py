"""Running a loaded image backbone: normalising its input, and reading features from it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.caching import cached_property
from sedem_stream.features.stems.backbones import Backbone


class ImageNetwork(nn.Module):
    """Maps pixels on 0..255 to the backbone's pooled output, or `by_stages` to its last two stages.

    The last stage is tuned to the labels of pretraining. With ResNet-18, adding the one before it
    gained about 1.5 points on CIFAR-10.
    """

    def __init__(self, backbone: Backbone, device: torch.device, *, by_stages: bool) -> None:
        super().__init__()
        self.network = backbone.network
        self.size = backbone.size
        self.by_stages = by_stages
        self.mean = 255 * torch.tensor(backbone.mean, device=device)[..., None, None]
        self.deviation = 255 * torch.tensor(backbone.deviation, device=device)[..., None, None]

    def forward(self, pixels: Tensor) -> Tensor:
        if len(self.mean) == 1:
            pixels = pixels.mean(1, keepdim=True)
        # Broadcasting gives a grey image the three channels of a colour backbone.
        images = ((pixels - self.mean) / self.deviation).to(memory_format=torch.channels_last)
        if not self.by_stages:
            return self.network(images)
        last, (earlier,) = self.network.forward_intermediates(
            images, indices=[-2], stop_early=False
        )
        stages = [earlier.mean((2, 3)), self.network.forward_head(last)]
        # Stages differ in scale, and their rectified activations are skewed.
        roots = [stage.sign() * stage.abs().sqrt() for stage in stages]
        return torch.cat([F.layer_norm(root, [int(root.shape[1])]) for root in roots], 1)

    @cached_property
    @torch.no_grad()
    def check_features(self) -> Tensor:
        """The features of a fixed pattern at the network's own size. Stored models hold them."""
        height, width = self.size
        rows = torch.arange(height, device=self.mean.device)[:, None]
        columns = torch.arange(width, device=self.mean.device)
        channels = [(rows * slope + columns * 5) % 256.0 for slope in (1, 3, 7)]
        return self(torch.stack(channels)[None])[0]

    @property
    def width(self) -> int:
        return len(self.check_features)


def has_stages(network: Any) -> bool:
    """Say whether the maps shrink stage by stage, as a ResNet's do and a plain ViT's do not."""
    if not hasattr(network, "forward_intermediates"):
        return False
    reductions = [stage["reduction"] for stage in network.feature_info]
    return len(reductions) > 1 and reductions[-2] < reductions[-1]
