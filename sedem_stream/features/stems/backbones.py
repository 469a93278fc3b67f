"""Loading a pretrained image network: timm's, transformers' or the user's own."""

import copy
import inspect
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import weights

# timm may change a bare name's default weights; a stored model needs them to stay.
PINNED = {"resnet18": "resnet18.a1_in1k", "resnet50": "resnet50.a1_in1k"}
DEFAULT_SIZE = (224, 224)


class Loaded(NamedTuple):
    network: Any
    """From normalised images to `[rows, width]`."""
    library: str
    mean: Sequence[float] = (0.0, 0.0, 0.0)
    deviation: Sequence[float] = (1.0, 1.0, 1.0)
    """Of pixels on 0..1."""
    size: tuple[int, int] = DEFAULT_SIZE
    size_is_fixed: bool = True
    """Whether small images are enlarged all the way to `size`."""


def load(name: str) -> Loaded:
    """Never runs code that comes with the weights."""
    with weights.loading(name):
        if name.startswith(weights.MODULE):
            return Loaded(Pooled(copy.deepcopy(weights.registered(name))), "torch")
        # A bare name never means a folder, or the working directory would decide what is loaded.
        if ":" in name or Path(name).name == name:
            return _from_timm(PINNED.get(name, name))
        folder = Path(name).expanduser()
        if folder.is_dir() or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name):
            source, prefix, config = str(folder), "local-dir", folder / "config.json"
        else:
            from huggingface_hub import hf_hub_download

            source, prefix, config = name, "hf-hub", Path(hf_hub_download(name, "config.json"))
        if "architecture" in json.loads(config.read_bytes()):
            return _from_timm(f"{prefix}:{source}")
        return _from_transformers(source)


class Pooled(nn.Module):
    """One vector for each image, from a network that may give a map or a sequence of tokens."""

    def __init__(self, network: nn.Module, **options: Any) -> None:
        super().__init__()
        self.network, self._options = network, options

    def forward(self, images: Tensor) -> Tensor:
        output = self.network(images.contiguous(), **self._options)
        if not isinstance(output, Tensor):
            pooled = output.get("pooler_output")
            output = output["last_hidden_state"] if pooled is None else pooled
        if output.ndim == 3:
            return output[:, 0]
        return output.mean((2, 3)) if output.ndim == 4 else output


def _from_timm(source: str) -> Loaded:
    import timm  # Takes seconds, and most models never need it.

    if ":" not in source and not timm.is_model(source):
        raise InvalidInput(
            f"unknown stem {source!r}; use patches, mirrored, pixels, the name of a timm model, a "
            f"repository such as facebook/dinov2-small, or a folder's path such as ./{source}"
        )
    network: Any = timm.create_model(source, pretrained=True, num_classes=0)
    config = network.pretrained_cfg
    _, height, width = config["input_size"]
    is_fixed = config.get("fixed_input_size", False)
    return Loaded(network, "timm", config["mean"], config["std"], (height, width), is_fixed)


def _from_transformers(source: str) -> Loaded:
    from transformers import AutoImageProcessor, AutoModel

    with weights.quiet_transformers():
        network, report = AutoModel.from_pretrained(
            source, trust_remote_code=False, output_loading_info=True, **weights.IN_FLOAT32
        )
        # Such as CLIP's, beside its text model.
        network = getattr(network, "vision_model", network)
        if network.main_input_name != "pixel_values":
            raise ValueError("it is no vision model; for a text model, use --text-stem")
        processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    if missing := report["missing_keys"]:
        if lacking := [key for key in missing if not key.startswith("pooler.")]:
            raise ValueError(f"its files lack {min(lacking)}")
        network.pooler = None  # A classifier's files have none.
    option = "interpolate_pos_encoding"
    options = {option: True} if option in inspect.signature(network.forward).parameters else {}
    loaded = Loaded(Pooled(network, **options), "transformers")
    if not getattr(processor, "do_normalize", True):
        return loaded
    return loaded._replace(mean=processor.image_mean, deviation=processor.image_std)
