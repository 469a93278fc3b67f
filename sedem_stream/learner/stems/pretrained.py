"""A frozen pretrained backbone as the image stem: any timm model, by name or from a folder."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.errors import InvalidInput

# timm may change a bare name's default weights; a stored model needs them to stay.
PINNED = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
# Smaller images are enlarged to this, since a backbone knows objects at about its training size.
SMALLEST_SIDE = 160
# Pixels in one forward pass on a CPU, so that the activations stay near the cache.
CPU_CHUNK_PIXELS = 4 * 224 * 224
# Far more than features differ by between two devices, as a share of their length.
ROUNDING = 0.02


@dataclass(frozen=True)
class Pretrained:
    """The recipe for a backbone.

    `name` is a timm model (`resnet18`), a Hugging Face repository (`hf-hub:owner/model`), or the
    path of a folder with timm's `config.json` and weights (`./weights`).
    """

    name: str

    def check(self, device: torch.device) -> None:
        """Load the weights now, or refuse with the reason why they cannot be had."""
        _load(self.name, torch.empty(0, device=device).device)

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        """The backbone's training size, or less for small images if it accepts other sizes."""
        backbone = _load(self.name, torch.device("cpu"))
        if native is None or backbone.size_is_fixed:
            return backbone.size
        height, width = (
            min(max(side, SMALLEST_SIDE), trained)
            for side, trained in zip(native, backbone.size, strict=True)
        )
        return (height, width) if _takes_size(self.name, height, width) else backbone.size

    def fit(self, pixels: Tensor, generator: torch.Generator) -> "PretrainedStem":
        backbone = _load(self.name, pixels.device)
        features = backbone(backbone.test_image(), backbone.has_stages)[0]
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
        if not backbone.digest.equal(self.digest):
            raise InvalidInput(
                f"the weights of stem {self.name!r} are not those that the model was learned with"
            )
        features, expected = self(backbone.test_image())[0], self.check_features
        if len(features) != self.width or (
            expected is not None and features.dist(expected) > ROUNDING * expected.norm()
        ):
            raise InvalidInput(
                f"timm {version('timm')} gives stem {self.name!r} other features than the model "
                "was learned with; install the timm that it was learned with"
            )

    def __call__(self, pixels: Tensor) -> Tensor:
        """Features `[rows, width]` of images `[rows, channels, height, width]`."""
        backbone = _load(self.name, self.digest.device)
        return backbone(pixels, backbone.has_stages and self.width != backbone.pooled_width)


@dataclass(frozen=True)
class _Backbone:
    network: Any
    digest: Tensor
    mean: Tensor
    deviation: Tensor
    size: tuple[int, int]
    size_is_fixed: bool
    has_stages: bool

    @cached_property
    def pooled_width(self) -> int:
        return self(self.test_image(), by_stages=False).shape[1]

    def test_image(self) -> Tensor:
        """A fixed pattern, at the size that the network was trained on."""
        down, across = (torch.arange(side, device=self.mean.device) for side in self.size)
        return torch.stack([(down[:, None] * step + across * 5) % 256.0 for step in (1, 3, 7)])[
            None
        ]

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
    import timm  # Takes seconds, and most models never need it.

    source = _timm_name(name)
    if ":" not in source and not timm.is_model(source):
        raise InvalidInput(
            f"unknown stem {name!r}; use patches, mirrored, pixels, the name of a timm model, "
            f"or a folder's path such as ./{name}"
        )
    try:
        network = timm.create_model(source, pretrained=True, num_classes=0)
    except Exception as error:  # timm, the hub and each weight format raise their own kinds.
        reason = str(error).partition("\n")[0] or type(error).__name__
        raise InvalidInput(f"cannot load the weights of stem {name!r}: {reason}") from error
    config = cast(dict[str, Any], network.pretrained_cfg)
    _, height, width = config["input_size"]
    mean, deviation = 255 * torch.tensor([config["mean"], config["std"]], device=device)
    return _Backbone(
        digest=_digest(network).to(device),
        network=network.eval().to(device, memory_format=torch.channels_last),  # type: ignore[call-overload]
        mean=mean.view(-1, 1, 1),
        deviation=deviation.view(-1, 1, 1),
        size=(height, width),
        size_is_fixed=config.get("fixed_input_size", False),
        has_stages=_has_stages(network),
    )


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


def _timm_name(name: str) -> str:
    # A bare name never means a folder, or the working directory would decide what is loaded.
    if ":" not in name and Path(name).name != name:
        return f"local-dir:{Path(name).expanduser()}"
    return PINNED.get(name, name)


def _digest(network: nn.Module) -> Tensor:
    digest = hashlib.sha256()
    for _, weights in sorted(network.state_dict().items()):
        digest.update(weights.flatten().view(torch.uint8).numpy())
    return torch.tensor(list(digest.digest()), dtype=torch.uint8)
