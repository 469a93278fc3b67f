"""Stems whose names end in `:int8`."""

import pytest
import torch
from torch import nn
from torch.func import functional_call

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import conversion, pretrained, weights
from sedem_stream.features.stems.conversion import to_onnx_int8
from sedem_stream.features.stems.pretrained import PretrainedRecipe
from sedem_stream.learner import check_stem, preset
from sedem_stream.store.format.codec import Packed
from tests.features.conftest import seeded
from tests.learner.fake_accelerator import pretend_accelerator
from tests.learner.teaching import CPU

MAPS = seeded(lambda: torch.randn(1, 16, 11, 14) + 1)
IMAGES = seeded(lambda: 255 * torch.rand(3, 3, 64, 64))


def with_rounded_values(layer, maps):
    """What stored models rely on, in float32."""
    step = (maps.max() - maps.min()) / 255
    steps = layer.weight.abs().amax(list(range(1, layer.weight.ndim)), keepdim=True) / 127
    rounded = {"weight": (layer.weight / steps).round() * steps}
    return functional_call(layer, rounded, (maps / step).round() * step)


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Linear(14, 5),
        lambda: nn.Conv2d(16, 8, 3, padding=1),
        lambda: nn.Conv2d(16, 8, 1, stride=2, bias=False),
        lambda: nn.Conv2d(16, 8, (2, 3), stride=(3, 2), padding=(0, 2), dilation=(1, 2)),
    ],
    ids=["linear", "3x3", "1x1", "uneven"],
)
def test_a_layer_rounds_its_weights_and_inputs_alike_on_any_cpu(build, monkeypatch):
    layer = seeded(build).requires_grad_(False)
    output = to_onnx_int8("layer", layer, MAPS)(MAPS)
    torch.testing.assert_close(output, with_rounded_values(layer, MAPS), atol=1e-4, rtol=0)
    assert not output.allclose(layer(MAPS), atol=1e-3)

    monkeypatch.setattr(conversion, "_multiplies_signed_bytes", lambda: False)
    torch.testing.assert_close(to_onnx_int8("layer", layer, MAPS)(MAPS), output, atol=1e-5, rtol=0)


def test_it_is_another_stem_with_features_near_the_float_ones(backbone):
    exact, stem = (PretrainedRecipe(name).stem(CPU) for name in (backbone, f"{backbone}:int8"))
    assert stem.key != exact.key
    assert weights.differ(stem(IMAGES), exact(IMAGES), 1e-4)
    assert not weights.differ(stem(IMAGES), exact(IMAGES), 0.2)


def test_its_features_are_the_same_alone_once_stored_and_on_another_device(backbone):
    recipe = PretrainedRecipe(f"{backbone}:int8")
    state, features = Packed.of(stem := recipe.stem(CPU)), stem(IMAGES)
    pretrained._convert.cache_clear()
    assert state.unpack()(IMAGES[-1:]).equal(features[-1:])
    with pretend_accelerator() as device:
        elsewhere = recipe.stem(device)(IMAGES.to(device))
        assert elsewhere.device == device and elsewhere.cpu().equal(features)


def test_a_network_that_int8_spoils_is_refused():
    layer = nn.Conv2d(16, 1, 1, bias=False).requires_grad_(False)
    nn.init.ones_(layer.weight)[:, 0] = 0
    with pytest.raises(InvalidInput, match=r"'outlier'.* int8 spoils its features"):
        to_onnx_int8("outlier", layer, MAPS.index_fill(1, torch.tensor(0), 1e6))


def test_it_never_falls_back_to_torch(backbone, monkeypatch):
    pretrained._convert.cache_clear()
    monkeypatch.setattr(conversion, "MAX_NETWORK_BYTES", 64)
    with pytest.raises(InvalidInput, match="too large for int8"):
        check_stem(preset(stem=f"{backbone}:int8"), CPU)


@pytest.mark.parametrize("stems", [{"stem": "patches:int8"}, {"text_stem": "./model:int8"}])
def test_other_stems_refuse_the_suffix(stems):
    with pytest.raises(InvalidInput, match="only the name of a pretrained image stem"):
        check_stem(preset(**stems), CPU)
