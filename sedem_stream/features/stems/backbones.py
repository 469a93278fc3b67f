"""Loading a pretrained image network: timm's, transformers' or the user's own."""

import copy
import inspect
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import hub, weights

# timm may change a bare name's default weights, but a stored model needs them to stay.
PINNED_TAGS = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
DEFAULT_SIZE = (224, 224)
TIMM_HUB_PREFIXES = ("hf-hub:", "hf_hub:")


class Backbone(NamedTuple):
    """A pretrained network, and the images that it expects."""

    network: Any
    """It maps normalised images to `[rows, width]`."""
    library: str
    mean: Sequence[float] = (0.0, 0.0, 0.0)
    deviation: Sequence[float] = (1.0, 1.0, 1.0)
    """With `mean`, it normalises each channel of pixels on 0..1."""
    size: tuple[int, int] = DEFAULT_SIZE
    size_is_fixed: bool = True
    """Whether small images are enlarged all the way to `size`."""
    reads_bgr: bool = False
    """Whether it was trained with blue as the first channel, as MobileViT was."""


def locate(name: str, commit: str = "") -> Path | None:
    """Return the cached folder of a stem that is on the hub, after any download that it needs."""
    with weights.loading(name):
        if name.startswith(TIMM_HUB_PREFIXES):
            repository, _, revision = name.partition(":")[2].partition("@")
            return hub.snapshot(repository, commit or revision, ["config.json"])
        if hub.is_repository(name):
            return hub.snapshot(name, commit, ["config.json"])
        if _is_bare(name):
            on_hub = _timm_repository(PINNED_TAGS.get(name, name))
            return hub.snapshot(on_hub, commit) if on_hub else None
    return None


def load(name: str, cached: Path | None) -> Backbone:
    """Load a stem from where `locate` found it. Code that comes with the weights is never run."""
    with weights.loading(name), weights.loading_lock:
        if name.startswith(weights.MODULE_PREFIX):
            module = copy.deepcopy(weights.registered(name))
            return Backbone(_PooledNetwork(module), "torch")
        if _is_bare(name):
            # The name decides the architecture, and the folder gives only the weights.
            source = {"source": "local-dir", "file": str(cached)} if cached else None
            return _from_timm(PINNED_TAGS.get(name, name), source)
        if ":" in name and not cached:
            return _from_timm(name)
        folder = cached or Path(name).expanduser()
        config = json.loads((folder / "config.json").read_bytes())
        # Only timm's files have this key.
        if "architecture" in config:
            return _from_timm(f"local-dir:{folder}")
        return _from_transformers(str(folder))


class _PooledNetwork(nn.Module):
    """Gives one vector for each image: the mean of a map, or the first of a sequence of tokens."""

    def __init__(self, network: nn.Module, **options: Any) -> None:
        super().__init__()
        self.network = network
        self._options = options

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(images.contiguous(), **self._options)
        if not isinstance(output, Tensor):
            pooled = output.get("pooler_output")
            output = output["last_hidden_state"] if pooled is None else pooled
        if output.ndim == 3:
            return output[:, 0]
        return output.mean((2, 3)) if output.ndim == 4 else output


class _UnmaskedAutoencoder(nn.Module):
    """A masked autoencoder that reads every patch, in order, instead of a random quarter."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        network.config.mask_ratio = 0.0

    def forward(self, images: Tensor, **options: Any) -> Any:
        side = self.network.config.patch_size
        patches = (images.shape[2] // side) * (images.shape[3] // side)
        order = torch.arange(patches, device=images.device).float().expand(images.shape[0], -1)
        return self.network(images, noise=order, **options)


def _is_bare(name: str) -> bool:
    """Say whether a name is timm's. It never means a folder in the working directory."""
    return ":" not in name and Path(name).name == name


def _timm_repository(name: str) -> str | None:
    """Name a timm model's repository. Return None for the few that timm keeps off the hub."""
    import timm  # This takes seconds, and most models never need it.

    if not timm.is_model(name):
        raise InvalidInput(
            f"unknown stem {name!r}; use patches, mirrored, pixels, the name of a timm model, a "
            f"repository such as facebook/dinov2-small, or a folder's path such as ./{name}"
        )
    config = timm.get_pretrained_cfg(name)
    return config.hf_hub_id if config and not config.hf_hub_filename else None


def _from_timm(name: str, source: dict[str, str] | None = None) -> Backbone:
    import timm

    network: Any = timm.create_model(
        name, pretrained=True, pretrained_cfg_overlay=source, num_classes=0
    )
    config = network.pretrained_cfg
    _, height, width = config["input_size"]
    is_fixed = config.get("fixed_input_size", False)
    return Backbone(network, "timm", config["mean"], config["std"], (height, width), is_fixed)


def _from_transformers(source: str) -> Backbone:
    from transformers import AutoImageProcessor, AutoModel

    with weights.quiet_transformers():
        network, report = AutoModel.from_pretrained(
            source, trust_remote_code=False, output_loading_info=True, **weights.IN_FLOAT32
        )
        # A model such as CLIP has a vision model beside its text model.
        network = getattr(network, "vision_model", network)
        if network.main_input_name != "pixel_values":
            raise ValueError("it is no vision model; for a text model, use --text-stem")
        processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)

    missing = report["missing_keys"]
    needed = [key for key in missing if not key.startswith("pooler.")]
    if needed:
        raise ValueError(f"its files lack {min(needed)}")
    if missing:
        # A classifier's files have no pooler.
        network.pooler = None

    options = {}
    if "interpolate_pos_encoding" in inspect.signature(network.forward).parameters:
        options["interpolate_pos_encoding"] = True
    if network.config.model_type == "vit_mae":
        network = _UnmaskedAutoencoder(network)
    reads_bgr = getattr(processor, "do_flip_channel_order", False)
    backbone = Backbone(_PooledNetwork(network, **options), "transformers", reads_bgr=reads_bgr)
    if not getattr(processor, "do_normalize", True):
        return backbone
    return backbone._replace(mean=processor.image_mean, deviation=processor.image_std)
