import shutil

import pytest
import timm
import torch

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.pretrained import PretrainedRecipe
from sedem_stream.learner import check_stem, preset
from sedem_stream.store.format.codec import Packed
from tests.features.hub_cache import forget_loaded_stems

CPU = torch.device("cpu")


def noise(rows, channels, size):
    return 255 * torch.rand(rows, channels, *size, generator=torch.Generator().manual_seed(0))


def fitted(name):
    return PretrainedRecipe(str(name)).fit(torch.zeros(1, 3, 8, 8), torch.Generator())


def test_a_transformer_gives_timms_own_features(save_backbone):
    folder = save_backbone("test_vit", mean=(0.2, 0.4, 0.6), std=(0.5, 0.3, 0.1))
    images = noise(2, 3, (160, 160))
    network = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    mean, deviation = torch.tensor([[0.2, 0.4, 0.6], [0.5, 0.3, 0.1]])[..., None, None]
    expected = network((images / 255 - mean) / deviation)
    torch.testing.assert_close(fitted(folder)(images), expected, atol=1e-4, rtol=0)


def test_a_staged_network_gives_its_last_two_stages_on_one_scale(backbone):
    *_, earlier, last = (
        stage["num_chs"] for stage in timm.create_model("test_resnet").feature_info
    )
    for stage in fitted(backbone)(noise(2, 3, (64, 64))).split([earlier, last], 1):
        torch.testing.assert_close(stage.std(1, correction=0), torch.ones(2), atol=0.01, rtol=0)


def test_a_rows_features_do_not_depend_on_its_batch(backbone):
    stem, images = fitted(backbone), noise(60, 3, (64, 64))
    together = stem(images)
    assert not together.requires_grad
    torch.testing.assert_close(stem(images[-1:]), together[-1:], atol=1e-3, rtol=0)


def test_a_grey_image_reads_as_its_colour_copy(backbone):
    stem, grey = fitted(backbone), noise(2, 1, (64, 64))
    torch.testing.assert_close(stem(grey), stem(grey.repeat(1, 3, 1, 1)))


def test_small_images_are_enlarged_less_where_the_network_allows(save_backbone):
    flexible = PretrainedRecipe(str(save_backbone("test_resnet", input_size=(3, 224, 224))))
    assert flexible.working_size((32, 32)) == (160, 160)
    assert flexible.working_size((200, 900)) == (200, 224)
    assert flexible.working_size(None) == (224, 224)
    assert PretrainedRecipe(str(save_backbone("test_vit"))).working_size((32, 900)) == (160, 160)


def test_a_stored_stem_opens_with_its_own_weights_and_no_others(save_backbone):
    folder, images = save_backbone("test_resnet"), noise(1, 3, (64, 64))
    stem = fitted(folder)
    state, features = Packed.of(stem), stem(images)
    forget_loaded_stems()
    assert state.unpack()(images).equal(features)

    shutil.copy(save_backbone("test_resnet", seed=1) / "model.safetensors", folder)
    forget_loaded_stems()
    with pytest.raises(InvalidInput, match="not those that the model was learned with"):
        state.unpack()


def test_an_unknown_name_is_refused_with_the_choices():
    with pytest.raises(InvalidInput, match=r"unknown stem 'patchs'; use patches, .* \./patchs"):
        check_stem(preset(stem="patchs"), CPU)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda folder: (folder / "config.json").write_text("{"),
        lambda folder: (folder / "model.safetensors").unlink(),
        lambda folder: (folder / "model.safetensors").write_bytes(b"not weights"),
    ],
    ids=["no folder", "bad config", "no weights", "bad weights"],
)
def test_weights_that_cannot_be_had_are_refused_in_one_line(save_backbone, damage):
    damage(folder := save_backbone("test_resnet"))
    with pytest.raises(InvalidInput, match=rf"^cannot load the weights of stem '{folder}': .+\Z"):
        check_stem(preset(stem=str(folder)), CPU)


@pytest.fixture
def reloading():
    """Backbones are loaded afresh, as by another process."""
    yield forget_loaded_stems
    forget_loaded_stems()


def test_a_model_keeps_its_features_when_timm_comes_to_offer_stages(backbone, reloading):
    images = noise(2, 3, (64, 64))
    with pytest.MonkeyPatch.context() as older_timm:
        older_timm.delattr(timm.models.ResNet, "forward_intermediates")
        reloading()
        stem = fitted(backbone)
        state, features = Packed.of(stem), stem(images)
    reloading()
    assert fitted(backbone).width > stem.width
    assert state.unpack()(images).equal(features)


@pytest.mark.parametrize("method", ["forward_intermediates", "forward_head"])
def test_a_timm_that_computes_something_else_is_refused(backbone, reloading, monkeypatch, method):
    state = Packed.of(fitted(backbone))
    if method == "forward_head":
        monkeypatch.setattr(timm.models.ResNet, method, lambda _, maps: -maps.amax((2, 3)))
    else:
        monkeypatch.delattr(timm.models.ResNet, method)
    reloading()
    with pytest.raises(InvalidInput, match=r"timm .* other features"):
        state.unpack()


def test_a_network_that_fails_at_other_sizes_gets_its_own(save_backbone):
    folder = save_backbone("volo_d1_224", fixed_input_size=False)
    assert PretrainedRecipe(str(folder)).working_size((170, 200)) == (224, 224)
