"""A frozen pretrained backbone as the image stem."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import CPU
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import backbones, carried, weights
from sedem_stream.features.stems.carried import CarriedStem, StemFiles
from sedem_stream.features.stems.conversion import Forward, to_onnx, to_onnx_int8
from sedem_stream.features.stems.image_network import ImageNetwork, has_stages
from sedem_stream.interruption import stop_if_abandoned

# Smaller images are enlarged to this, since a backbone knows objects at about its training size.
MIN_SIDE = 160
# A repeatable forward pass on a GPU always has this many images.
GPU_REPEATABLE_PASS_IMAGES = 32
# A process keeps this many ONNX graphs. Each is for one shape of image, and has its own weights.
MAX_GRAPHS = 8
# This suffix on a name asks for the network quantised to int8, which is another stem.
INT8 = ":int8"


@dataclass(frozen=True)
class PretrainedRecipe:
    """The recipe for a backbone.

    `name` is a timm model (`resnet18`), a Hugging Face repository (`facebook/dinov2-small`), or the
    path of a folder with `config.json` and weights (`./weights`). It may end in `:int8`.
    """

    name: str
    resolution: int = 0

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        """Return the backbone's training size, or less for small images if it takes other sizes."""
        if self.resolution:
            size = (self.resolution, self.resolution)
            if not _takes_size(self.name, size):
                raise InvalidInput(
                    f"stem {self.name!r} cannot read images at a resolution of {self.resolution}; "
                    "try a multiple of 32, or 0 for its own"
                )
            return size
        backbone = _load_current(self.name, CPU).backbone
        if native is None or backbone.size_is_fixed:
            return backbone.size
        height = min(max(native[0], MIN_SIDE), backbone.size[0])
        width = min(max(native[1], MIN_SIDE), backbone.size[1])
        return (height, width) if _takes_size(self.name, (height, width)) else backbone.size

    def fit(self, pixels: Tensor, generator: torch.Generator) -> "PretrainedStem":
        return self.stem(pixels.device)

    def stem(self, device: torch.device) -> "PretrainedStem":
        """Load the weights, or refuse with the reason why they cannot be had."""
        loaded = _load_current(self.name, weights.indexed_device(device))
        check_features = loaded.preferred.check_features.to(device, copy=True)
        return PretrainedStem(
            name=self.name,
            digest=loaded.digest.clone(),
            width=len(check_features),
            check_features=check_features,
            commit=loaded.commit,
            reads_bgr=loaded.backbone.reads_bgr,
        )


@dataclass(frozen=True)
class PretrainedStem:
    """A reference to a backbone. Its weights are not stored, so they are checked on restoring."""

    name: str
    digest: Tensor
    """The weights' SHA-256, as bytes on the model's device."""
    width: int
    """The number of features, which also tells whether the model reads the network's stages."""
    check_features: Tensor | None = None
    """A fixed image's features, which show whether a later timm computes something else."""
    commit: str = ""
    """The commit of its repository on the hub. It is empty for a folder, and in earlier formats."""
    reads_bgr: bool = False
    """Whether the network is given blue as the first channel."""

    def __post_init__(self) -> None:
        loaded = self._loaded
        weights.require_same_weights(self.name, loaded.digest, self.digest)
        if self._has_other_features():
            library = loaded.backbone.library
            raise InvalidInput(
                f"{library} {version(library)} gives stem {self.name!r} other features than the "
                f"model was learned with; install the {library} that it was learned with"
            )

    @property
    def key(self) -> str:
        """A string that two stems share only if they give the same features."""
        order = ", BGR" if self.reads_bgr else ""
        return f"{self.name}@{weights.short_digest(self.digest)}, {self.width} wide{order}"

    def __call__(self, pixels: Tensor, *, repeatably: bool = False) -> Tensor:
        """Encode images `[rows, channels, height, width]` as features `[rows, width]`.

        With `repeatably`, an image's features have the same bits whatever comes with it.
        """
        if self.name.endswith(INT8) and not pixels.is_cpu:
            return self(pixels.cpu()).to(pixels.device)
        if self.reads_bgr:
            pixels = pixels.flip(1)
        forward = self.prepare(pixels.shape[1:])
        size = _pass_images(pixels, repeatably)
        features = []
        for part in pixels.split(size):
            stop_if_abandoned()
            in_pass = torch.stack(weights.fill_pass(part.unbind(), size))
            with torch.no_grad():
                features.append(forward(in_pass))
        return torch.cat(features)[: len(pixels)]

    def prepare(self, shape: Sequence[int]) -> Forward:
        """Return the network for images of this shape. The first call takes a second or two."""
        return _convert(self.name, self._network, tuple(shape))

    def files(self) -> StemFiles:
        """Read the files from which the stem was loaded, for an export to carry."""
        return StemFiles.read(self.name, self.commit, self.digest, self._loaded.folder)

    def _has_other_features(self) -> bool:
        features = self._network.check_features
        if len(features) != self.width:
            return True
        expected = self.check_features
        return expected is not None and weights.differ(features.cpu(), expected.cpu())

    @property
    def _network(self) -> ImageNetwork:
        # A model keeps the pooled output if it began before timm offered the network's stages.
        loaded = self._loaded
        return loaded.preferred if self.width == loaded.preferred.width else loaded.pooled

    @property
    def _loaded(self) -> "_LoadedBackbone":
        return _load(self.name, self.commit, self.digest.device, self._carried)

    @cached_property
    def _carried(self) -> CarriedStem | None:
        return carried.find(self.name, self.digest)


@dataclass(frozen=True)
class _LoadedBackbone:
    """A backbone on its device, with where it came from and the two ways to read its features."""

    backbone: backbones.Backbone
    commit: str
    folder: Path
    digest: Tensor
    pooled: ImageNetwork
    preferred: ImageNetwork
    """It reads the last two stages if the backbone has stages, and is otherwise `pooled`."""


def _pass_images(pixels: Tensor, repeatably: bool) -> int:
    """Choose how many images go into one forward pass."""
    if pixels.is_cpu:
        # One image's activations stay near the cache.
        return 1
    return GPU_REPEATABLE_PASS_IMAGES if repeatably else len(pixels)


def _load_current(name: str, device: torch.device) -> _LoadedBackbone:
    """Load what `name` means for a new model."""
    return _load(name, "", device, carried.find(name))


@cache
def _load(
    name: str, commit: str, device: torch.device, source: CarriedStem | None
) -> _LoadedBackbone:
    """Return the one copy of a backbone that all of a process's models on `device` share.

    It comes from `source` if an export carried it. An empty `commit` means the current one.
    """
    if name.endswith(INT8) and device != CPU:
        # It stays on the CPU, since torch on a GPU would give other features.
        on_cpu = _load(name, commit, CPU, source)
        return replace(on_cpu, digest=on_cpu.digest.to(device))
    if source and commit != source.commit:
        return _load(name, source.commit, device, source)
    cached = source.folder if source else backbones.locate(name.removesuffix(INT8), commit)
    if cached and not commit and not source:
        return _load(name, cached.name, device, None)
    with weights.loading_lock:
        return _read(name, commit, cached, device)


@cache
def _read(name: str, commit: str, cached: Path | None, device: torch.device) -> _LoadedBackbone:
    """Read a backbone. This second cache serves threads that missed `_load`'s at the same time."""
    plain_name = name.removesuffix(INT8)
    backbone = backbones.load(plain_name, cached)
    digest = weights.digest_of(backbone.network).to(device)
    backbone.network.eval().to(device, memory_format=torch.channels_last)
    pooled = ImageNetwork(backbone, device, by_stages=False)
    preferred = pooled
    if has_stages(backbone.network):
        preferred = ImageNetwork(backbone, device, by_stages=True)
    with weights.loading(name):
        if not preferred.width:
            raise ValueError("it gives no features")
    folder = cached or Path(plain_name).expanduser().absolute()
    return _LoadedBackbone(backbone, commit, folder, digest, pooled, preferred)


@lru_cache(MAX_GRAPHS)
def _convert(name: str, network: ImageNetwork, shape: tuple[int, ...]) -> Forward:
    """Make a graph for one shape, which can precompute much, such as a transformer's positions."""
    noise = 255 * torch.rand(2, 1, *shape, generator=torch.Generator().manual_seed(0))
    if name.endswith(INT8):
        return to_onnx_int8(name, network, noise[0])
    return to_onnx(name, network, [(image,) for image in noise.to(network.mean.device)])


@cache
@torch.no_grad()
def _takes_size(name: str, size: tuple[int, int]) -> bool:
    """Try the size, since several families of networks need certain sizes and do not say so."""
    network = _load_current(name, CPU).preferred
    try:
        network(torch.zeros(1, 3, *size))
    except (RuntimeError, AssertionError, ValueError):
        return False
    return True
