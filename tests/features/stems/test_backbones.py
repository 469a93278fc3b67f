"""transformers' vision models, and the user's own module."""

import json
import pickle

import numpy as np
import pytest
import torch
from torch import nn

from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import weights
from sedem_stream.features.stems.pretrained import PretrainedRecipe
from sedem_stream.learner import check_stem, preset
from sedem_stream.store.format.codec import Packed, dumps
from tests.features.conftest import seeded
from tests.features.hub_cache import forget_loaded_stems
from tests.learner.teaching import CPU, pictures, small_learner, teach
from tests.streams import SMALL, accuracy, answers

SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}


@pytest.fixture
def vit(tmp_path):
    """A classifier's folder, which has a head that is not needed and lacks the pooler."""
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    network = seeded(lambda: ViTForImageClassification(ViTConfig(intermediate_size=8, **SIZES)))
    network.save_pretrained(tmp_path)
    ViTImageProcessor(image_mean=[0.2, 0.4, 0.6], image_std=[0.5] * 3).save_pretrained(tmp_path)
    return network.eval(), str(tmp_path)


def test_a_transformer_gives_its_class_token_at_the_resolution_that_is_set(vit):
    network, folder = vit
    assert PretrainedRecipe(folder).working_size((32, 500)) == (224, 224)
    assert PretrainedRecipe(folder, 64).working_size(None) == (64, 64)
    images = seeded(lambda: torch.rand(2, 3, 64, 64))
    normalised = (images - torch.tensor([0.2, 0.4, 0.6]).view(3, 1, 1)) / 0.5
    expected = network.vit(normalised, interpolate_pos_encoding=True).last_hidden_state[:, 0]
    state = Packed.of(PretrainedRecipe(folder).stem(CPU))
    forget_loaded_stems()
    torch.testing.assert_close(state.unpack()(255 * images), expected, atol=1e-4, rtol=0)
    with pytest.raises(InvalidInput, match="at a resolution of 8; try"):
        check_stem(preset(stem=folder, resolution=8), CPU)


def test_code_in_a_models_folder_is_never_run(tmp_path):
    (tmp_path / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(InvalidInput, match="custom code"):
        check_stem(preset(stem=str(tmp_path)), CPU)
    assert not (tmp_path / "ran").exists()


def test_a_text_model_is_pointed_to_its_own_option(text_model):
    with pytest.raises(InvalidInput, match="use --text-stem"):
        check_stem(preset(stem=text_model), CPU)


def test_each_image_is_encoded_once_and_alike_in_any_company(backbone, graph_runs):
    learner, (x, labels) = small_learner(stem=backbone), pictures([0, 1], 70)
    alone = learner.accept(x[5:6], [0]).samples
    graph_runs.clear()
    teach(learner, x, labels, batch=7)
    assert [rows for rows, *_ in graph_runs] == [1] * 70
    assert dumps(learner.accept(x[:9], labels[:9]).samples[5:6]) == dumps(alone)


def test_a_module_is_frozen_pickled_with_the_model_and_asked_for_by_a_file(tmp_path, monkeypatch):
    def start_another_process():
        monkeypatch.setattr(weights, "_modules", {})
        forget_loaded_stems()

    def module():
        return seeded(lambda: nn.Sequential(nn.Conv2d(3, 32, 5), nn.Dropout(), nn.ReLU()))

    model, (x, labels) = Sedem(stem=(own := module()), resolution=12, **SMALL), pictures([0, 2], 90)
    nn.init.zeros_(own[0].weight)
    model.learn(x[:60], labels[:60])
    assert own.training and accuracy(model, x[60:], labels[60:]) > 0.9
    model.save(file := tmp_path / "model")
    expected, data = answers(model, x), pickle.dumps(model)

    start_another_process()
    assert answers(pickle.loads(data), x) == expected
    start_another_process()
    with pytest.raises(InvalidInput, match=r"Sedem.load\(path, modules="):
        Sedem.load(file, modules=[own])
    assert answers(Sedem.load(file, modules=[module()]), x) == expected


def test_modules_with_no_weights_are_told_apart():
    def defined(sign):
        class Mean(nn.Module):
            def forward(self, images):
                return sign * images.mean((2, 3))

        return PretrainedRecipe(weights.register(Mean())).stem(CPU)

    white = torch.full((1, 3, 4, 4), 255.0)
    np.testing.assert_allclose([defined(sign)(white)[0, 0] for sign in (1, -1)], [1, -1])


def test_a_masked_autoencoder_reads_every_patch_and_so_opens_again(tmp_path):
    from transformers import ViTImageProcessor, ViTMAEConfig, ViTMAEModel

    config = ViTMAEConfig(intermediate_size=8, initializer_range=0.5, **SIZES)
    seeded(lambda: ViTMAEModel(config)).save_pretrained(tmp_path)
    ViTImageProcessor().save_pretrained(tmp_path)
    stem = PretrainedRecipe(str(tmp_path)).stem(CPU)
    images = seeded(lambda: 255 * torch.rand(1, 3, 64, 64))
    features, state = stem(images), Packed.of(stem)
    forget_loaded_stems()
    assert state.unpack()(images).equal(features)


def test_mobilevit_gets_its_channels_in_the_order_that_its_processor_gives(tmp_path):
    from transformers import MobileViTConfig, MobileViTImageProcessor, MobileViTModel

    sizes = {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3}
    network = seeded(lambda: MobileViTModel(MobileViTConfig(**sizes))).eval()
    network.save_pretrained(tmp_path)
    processor = MobileViTImageProcessor(do_resize=False, do_center_crop=False)
    processor.save_pretrained(tmp_path)
    red = torch.zeros(1, 3, 64, 64, dtype=torch.uint8)
    red[:, 0] = 255
    expected = network(**processor(red, return_tensors="pt")).pooler_output
    stem = PretrainedRecipe(str(tmp_path)).stem(CPU)
    # With random weights, the other order changes the features by only 0.4%.
    assert not weights.differ(stem(red.float()), expected, share=5e-4)
    assert weights.differ(stem(red.float().flip(1)), expected, share=5e-4)
