"""A frozen pretrained backbone as the image stem."""

from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.errors import InvalidInput
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner.stems import backbones, weights
from sedem_stream.learner.stems.packing import pack_linear_layers

# Smaller images are enlarged to this, since a backbone knows objects at about its training size.
SMALLEST_SIDE = 160
# Pixels in one forward pass on a CPU, so that the activations stay near the cache.
CPU_CHUNK_PIXELS = 4 * 224 * 224
# Images in a pass that must be repeatable, on a CPU and on a GPU.
REPEATABLE_ROWS = (1, 32)


@dataclass(frozen=True)
class Pretrained:
    """The recipe for a backbone.

    `name` is a timm model (`resnet18`), a Hugging Face repository (`facebook/dinov2-small`), or the
    path of a folder with `config.json` and weights (`./weights`).
    """

    name: str
    resolution: int = 0

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        """The backbone's training size, or less for small images if it accepts other sizes."""
        if side := self.resolution:
            if not _takes_size(self.name, side, side):
                raise InvalidInput(
                    f"stem {self.name!r} cannot read images at a resolution of {side}; "
                    "try a multiple of 32, or 0 for its own"
                )
            return side, side
        backbone = _load(self.name, torch.device("cpu"))
        if native is None or backbone.size_is_fixed:
            return backbone.size
        height, width = (
            min(max(side, SMALLEST_SIDE), trained)
            for side, trained in zip(native, backbone.size, strict=True)
        )
        return (height, width) if _takes_size(self.name, height, width) else backbone.size

    def fit(self, pixels: Tensor, generator: torch.Generator) -> "PretrainedStem":
        return self.stem(pixels.device)

    def stem(self, device: torch.device) -> "PretrainedStem":
        """Load the weights, or refuse with the reason why they cannot be had."""
        backbone = _load(self.name, torch.empty(0, device=device).device)
        features = backbone.test_features(backbone.has_stages).clone()
        return PretrainedStem(self.name, backbone.digest.clone(), len(features), features)


@dataclass(frozen=True)
class PretrainedStem:
    """A reference to a backbone. The weights are not stored, so they are checked on restoring."""

    name: str
    digest: Tensor
    """The weights' SHA-256, as bytes on the model's device."""
    width: int
    """Of the features. It tells whether timm offered the network's stages when the model began."""
    check_features: Tensor | None = None
    """Of a fixed image, which show whether a later timm computes something else."""

    def __post_init__(self) -> None:
        backbone = _load(self.name, self.digest.device)
        weights.require_same_weights(self.name, backbone.digest, self.digest)
        features, expected = backbone.test_features(self._by_stages), self.check_features
        if len(features) != self.width or (
            expected is not None and weights.differ(features, expected)
        ):
            library = backbone.library
            raise InvalidInput(
                f"{library} {version(library)} gives stem {self.name!r} other features than the "
                f"model was learned with; install the {library} that it was learned with"
            )

    @property
    def key(self) -> str:
        return f"{self.name}@{weights.short(self.digest)}, {self.width} wide"

    def __call__(self, pixels: Tensor, *, repeatably: bool = False) -> Tensor:
        """Features `[rows, width]` of images `[rows, channels, height, width]`."""
        backbone = _load(self.name, self.digest.device)
        if not repeatably:
            return backbone(pixels, self._by_stages)
        rows = REPEATABLE_ROWS[not pixels.is_cpu]
        passes = (torch.stack(weights.filled(part.unbind(), rows)) for part in pixels.split(rows))
        return torch.cat([backbone(each, self._by_stages) for each in passes])[: len(pixels)]

    @property
    def _by_stages(self) -> bool:
        backbone = _load(self.name, self.digest.device)
        return backbone.has_stages and self.width != len(backbone.test_features(by_stages=False))


@dataclass(frozen=True)
class _Backbone:
    network: Any
    library: str
    digest: Tensor
    mean: Tensor
    deviation: Tensor
    size: tuple[int, int]
    size_is_fixed: bool
    has_stages: bool
    _tested: dict[bool, Tensor] = field(default_factory=dict)

    def test_features(self, by_stages: bool) -> Tensor:
        """Of a fixed pattern, at the network's own size."""
        if by_stages not in self._tested:
            down, across = (torch.arange(side, device=self.mean.device) for side in self.size)
            image = torch.stack([(down[:, None] * step + across * 5) % 256.0 for step in (1, 3, 7)])
            self._tested[by_stages] = self(image[None], by_stages)[0]
        return self._tested[by_stages]

    @torch.no_grad()
    def __call__(self, pixels: Tensor, by_stages: bool) -> Tensor:
        if len(self.mean) == 1:
            pixels = pixels.mean(1, keepdim=True)
        # Broadcasting gives a grey image the three channels of a colour backbone.
        images = ((pixels - self.mean) / self.deviation).to(memory_format=torch.channels_last)
        rows = max(CPU_CHUNK_PIXELS // pixels[0, 0].numel(), 1) if pixels.is_cpu else len(pixels)
        return torch.cat([self._features(chunk, by_stages) for chunk in images.split(rows)])

    def _features(self, images: Tensor, by_stages: bool) -> Tensor:
        """The last stage is tuned to the labels of pretraining, so the one before it joins in."""
        stop_if_abandoned()
        if not by_stages:
            return cast(Tensor, self.network(images))
        last, (earlier,) = self.network.forward_intermediates(
            images, indices=[-2], stop_early=False
        )
        stages = earlier.mean((2, 3)), self.network.forward_head(last)
        # Stages differ in scale, and their rectified activations are skewed.
        roots = [stage.sign() * stage.abs().sqrt() for stage in stages]
        return torch.cat([F.layer_norm(root, root.shape[1:]) for root in roots], 1)


@cache
def _load(name: str, device: torch.device) -> _Backbone:
    """The one copy of a backbone that all of a process's models on `device` share."""
    loaded = backbones.load(name)
    mean, deviation = 255 * torch.tensor([loaded.mean, loaded.deviation], device=device)
    backbone = _Backbone(
        digest=weights.digest_of(loaded.network).to(device),
        network=loaded.network.eval().to(device, memory_format=torch.channels_last),
        library=loaded.library,
        mean=mean.view(-1, 1, 1),
        deviation=deviation.view(-1, 1, 1),
        size=loaded.size,
        size_is_fixed=loaded.size_is_fixed,
        has_stages=_has_stages(loaded.network),
    )
    if loaded.library == "transformers":
        pack_linear_layers(backbone.network)
    with weights.loading(name):
        backbone.test_features(backbone.has_stages)
    return backbone


@cache
def _takes_size(name: str, height: int, width: int) -> bool:
    """By trial, since several families need certain sizes and do not say so."""
    backbone = _load(name, torch.device("cpu"))
    try:
        backbone(torch.zeros(1, 3, height, width), backbone.has_stages)
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True


def _has_stages(network: Any) -> bool:
    """Whether its maps shrink stage by stage, as a ResNet's do and a plain transformer's do not."""
    if not hasattr(network, "forward_intermediates"):
        return False
    reductions = [stage["reduction"] for stage in network.feature_info]
    return len(reductions) > 1 and reductions[-2] < reductions[-1]
