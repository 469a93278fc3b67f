"""A frozen pretrained backbone as the image stem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.caching import cached_property
from sedem_stream.device import CPU
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import backbones, carried, weights
from sedem_stream.features.stems.carried import Carried, StemFiles
from sedem_stream.features.stems.conversion import Forward, converted, in_int8
from sedem_stream.interruption import stop_if_abandoned

# Smaller images are enlarged to this, since a backbone knows objects at about its training size.
SMALLEST_SIDE = 160
# Images in a pass on a GPU that must be repeatable.
REPEATABLE_GPU_ROWS = 32
# Converted networks that a process keeps, each for one shape of image and with its own weights.
MOST_GRAPHS = 8
# After any name, it makes another stem of the same weights.
INT8 = ":int8"


@dataclass(frozen=True)
class Pretrained:
    """The recipe for a backbone.

    `name` is a timm model (`resnet18`), a Hugging Face repository (`facebook/dinov2-small`), or the
    path of a folder with `config.json` and weights (`./weights`). It may end in `:int8`.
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
        backbone = _latest(self.name, CPU)
        size = backbone.best.size
        if native is None or backbone.size_is_fixed:
            return size
        height, width = (
            min(max(side, SMALLEST_SIDE), trained)
            for side, trained in zip(native, size, strict=True)
        )
        return (height, width) if _takes_size(self.name, height, width) else size

    def fit(self, pixels: Tensor, generator: torch.Generator) -> "PretrainedStem":
        return self.stem(pixels.device)

    def stem(self, device: torch.device) -> "PretrainedStem":
        """Load the weights, or refuse with the reason why they cannot be had."""
        backbone = _latest(self.name, torch.empty(0, device=device).device)
        features = backbone.best.check_features.to(device, copy=True)
        digest = backbone.digest.clone()
        return PretrainedStem(
            self.name, digest, len(features), features, backbone.commit, backbone.reads_bgr
        )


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
    commit: str = ""
    """The commit of its repository on the hub. It is empty for a folder, and in earlier formats."""
    reads_bgr: bool = False
    """Whether the network is given blue as the first channel."""

    def __post_init__(self) -> None:
        backbone = self._backbone
        weights.require_same_weights(self.name, backbone.digest, self.digest)
        features, expected = self._network.check_features, self.check_features
        if len(features) != self.width or (
            expected is not None and weights.differ(features.cpu(), expected.cpu())
        ):
            library = backbone.library
            raise InvalidInput(
                f"{library} {version(library)} gives stem {self.name!r} other features than the "
                f"model was learned with; install the {library} that it was learned with"
            )

    @property
    def key(self) -> str:
        order = ", BGR" if self.reads_bgr else ""
        return f"{self.name}@{weights.short(self.digest)}, {self.width} wide{order}"

    def __call__(self, pixels: Tensor, *, repeatably: bool = False) -> Tensor:
        """Features `[rows, width]` of images `[rows, channels, height, width]`."""
        if self.name.endswith(INT8) and not pixels.is_cpu:
            return self(pixels.cpu()).to(pixels.device)
        if self.reads_bgr:
            pixels = pixels.flip(1)
        # On a CPU an image has a pass to itself, which keeps the activations near the cache.
        rows = 1 if pixels.is_cpu else REPEATABLE_GPU_ROWS if repeatably else len(pixels)
        forward, features = self.prepared(pixels.shape[1:]), []
        for part in pixels.split(rows):
            stop_if_abandoned()
            with torch.no_grad():
                features.append(forward(torch.stack(weights.filled(part.unbind(), rows))))
        return torch.cat(features)[: len(pixels)]

    def prepared(self, shape: Sequence[int]) -> Forward:
        """For images of this shape. The first time takes a second or two."""
        return _converted(self.name, self._network, tuple(shape))

    def files(self) -> StemFiles:
        """Read the files from which it was loaded, for an export to carry."""
        return StemFiles.read(self.name, self.commit, self.digest, self._backbone.folder)

    @property
    def _network(self) -> "_Features":
        backbone = self._backbone
        return backbone.best if self.width == backbone.best.width else backbone.pooled

    @property
    def _backbone(self) -> "_Backbone":
        return _load(self.name, self.commit, self.digest.device, self._carried)

    @cached_property
    def _carried(self) -> Carried | None:
        return carried.find(self.name, self.digest)


class _Features(nn.Module):
    """From pixels on 0..255 to the network's pooled output, or to its last two stages."""

    def __init__(self, loaded: backbones.Loaded, device: torch.device, *, by_stages: bool) -> None:
        super().__init__()
        self.network, self.size, self.by_stages = loaded.network, loaded.size, by_stages
        scales = 255 * torch.tensor([loaded.mean, loaded.deviation], device=device)
        self.mean, self.deviation = scales[..., None, None]

    def forward(self, pixels: Tensor) -> Tensor:
        if len(self.mean) == 1:
            pixels = pixels.mean(1, keepdim=True)
        # Broadcasting gives a grey image the three channels of a colour backbone.
        images = ((pixels - self.mean) / self.deviation).to(memory_format=torch.channels_last)
        if not self.by_stages:
            return self.network(images)
        # The last stage is tuned to the labels of pretraining, so the one before it joins in.
        last, (earlier,) = self.network.forward_intermediates(
            images, indices=[-2], stop_early=False
        )
        stages = earlier.mean((2, 3)), self.network.forward_head(last)
        # Stages differ in scale, and their rectified activations are skewed.
        roots = [stage.sign() * stage.abs().sqrt() for stage in stages]
        return torch.cat([F.layer_norm(root, [int(root.shape[1])]) for root in roots], 1)

    @cached_property
    @torch.no_grad()
    def check_features(self) -> Tensor:
        """Of a fixed pattern, at the network's own size."""
        down, across = (torch.arange(side, device=self.mean.device) for side in self.size)
        image = torch.stack([(down[:, None] * step + across * 5) % 256.0 for step in (1, 3, 7)])
        return self(image[None])[0]

    @property
    def width(self) -> int:
        return len(self.check_features)


@dataclass(frozen=True)
class _Backbone:
    library: str
    commit: str
    folder: Path
    digest: Tensor
    reads_bgr: bool
    size_is_fixed: bool
    pooled: _Features
    best: _Features
    """By stages, if the network has them."""


def _latest(name: str, device: torch.device) -> _Backbone:
    """Load what `name` means for a new model."""
    return _load(name, "", device, carried.find(name))


@cache
def _load(name: str, commit: str, device: torch.device, source: Carried | None) -> _Backbone:
    """The one copy of a backbone that all of a process's models on `device` share."""
    if name.endswith(INT8) and device != CPU:
        # It stays on the CPU, since torch on a GPU would give other features.
        on_cpu = _load(name, commit, CPU, source)
        return replace(on_cpu, digest=on_cpu.digest.to(device))
    if source and commit != source.commit:
        return _load(name, source.commit, device, source)
    plain_name = name.removesuffix(INT8)
    cached = source.folder if source else backbones.locate(plain_name, commit)
    if cached and not (commit or source):
        return _load(name, cached.name, device, None)
    with weights.one_at_a_time:
        return _read(name, commit, cached, device)


@cache
def _read(name: str, commit: str, cached: Path | None, device: torch.device) -> _Backbone:
    """It is cached apart from `_load`, for the threads that missed that cache together."""
    plain_name = name.removesuffix(INT8)
    loaded = backbones.load(plain_name, cached)
    digest = weights.digest_of(loaded.network).to(device)
    loaded.network.eval().to(device, memory_format=torch.channels_last)
    best = pooled = _Features(loaded, device, by_stages=False)
    if _has_stages(loaded.network):
        best = _Features(loaded, device, by_stages=True)
    with weights.loading(name):
        if not best.width:
            raise ValueError("it gives no features")
    folder = cached or Path(plain_name).expanduser().absolute()
    return _Backbone(
        loaded.library, commit, folder, digest, loaded.reads_bgr, loaded.size_is_fixed, pooled, best
    )


@lru_cache(MOST_GRAPHS)
def _converted(name: str, network: _Features, shape: tuple[int, ...]) -> Forward:
    """A graph for one shape can work out much in advance, such as a transformer's positions."""
    noise = 255 * torch.rand(2, 1, *shape, generator=torch.Generator().manual_seed(0))
    if name.endswith(INT8):
        return in_int8(name, network, noise[0])
    return converted(name, network, [(image,) for image in noise.to(network.mean.device)])


@cache
@torch.no_grad()
def _takes_size(name: str, height: int, width: int) -> bool:
    """By trial, since several families need certain sizes and do not say so."""
    backbone = _latest(name, CPU)
    try:
        backbone.best(torch.zeros(1, 3, height, width))
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True


def _has_stages(network: Any) -> bool:
    """Whether its maps shrink stage by stage, as a ResNet's do and a plain transformer's do not."""
    if not hasattr(network, "forward_intermediates"):
        return False
    reductions = [stage["reduction"] for stage in network.feature_info]
    return len(reductions) > 1 and reductions[-2] < reductions[-1]
