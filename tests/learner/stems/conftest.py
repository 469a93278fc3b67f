import json

import pytest
import timm
import torch
from safetensors.torch import save_file


@pytest.fixture(scope="session")
def save_backbone(tmp_path_factory):
    """Writes one of timm's tiny architectures, with random weights, as a model folder."""

    def save(architecture, seed=0, **config):
        folder = tmp_path_factory.mktemp(architecture)
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            network = timm.create_model(architecture)
        save_file(network.state_dict(), folder / "model.safetensors")
        description = {
            "architecture": architecture,
            "pretrained_cfg": network.pretrained_cfg | config,
        }
        (folder / "config.json").write_text(json.dumps(description))
        return folder

    return save


@pytest.fixture(scope="session")
def backbone(save_backbone):
    return str(save_backbone("test_resnet", input_size=(3, 64, 64)))
