"""Exports that carry their encoders, opened with an empty cache and no network."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import carried
from sedem_stream.features.stems.carried import StemFiles
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.encoders import encoders_in
from tests.features.hub_cache import COMMIT, forget_loaded_stems, put_in_cache
from tests.learner.teaching import pictures
from tests.texts import tickets

TICKETS = tickets(12)
TEXTS = list(TICKETS.text), list(TICKETS.label)


@pytest.fixture(autouse=True)
def nothing_carried(monkeypatch):
    monkeypatch.setattr(carried, "_unpacked", [])


def export_of(path, samples, **stems):
    model = Sedem(**stems)
    model.learn(*samples, ids=range(len(samples[1])))
    model.save(path, with_encoders=True)
    return model


def probabilities(model, x):
    return model.predict(x, top_k=2).top_probabilities


@pytest.mark.parametrize("kind", ["texts", "images"])
def test_a_hubs_stem_answers_and_rebuilds_from_the_export(
    cache, tmp_path, kind, text_model, save_backbone
):
    if kind == "texts":
        put_in_cache(cache, "acme/encoder", COMMIT, text_model)
        samples, stems = TEXTS, {"text_stem": "acme/encoder"}
    else:
        put_in_cache(cache, "timm/test_resnet.r160_in1k", COMMIT, save_backbone("test_resnet"))
        samples, stems = pictures([0, 1], 8), {"stem": "test_resnet", "resolution": 32}
    x = samples[0]
    original = export_of(tmp_path / "export", samples, **stems)
    expected = probabilities(original, x)
    original.delete([0])
    after_delete = probabilities(original, x)

    shutil.rmtree(cache)
    forget_loaded_stems()
    model = Sedem.load(tmp_path / "export")
    assert np.array_equal(probabilities(model, x), expected)
    model.delete([0])
    assert np.array_equal(probabilities(model, x), after_delete)
    model.save(tmp_path / "again", with_encoders=True)
    (stem,) = encoders_in(Checkpoint.read(tmp_path / "again"))
    assert [stem] == encoders_in(Checkpoint.read(tmp_path / "export"))
    assert stem.commit == COMMIT
    assert not cache.exists()


def test_two_exports_of_one_folder_each_keep_their_own_weights(cache, tmp_path, save_text_model):
    folder, expected = tmp_path / "weights", {}
    for seed in (1, 2):
        shutil.copytree(save_text_model(seed), folder, dirs_exist_ok=True)
        shutil.copytree(folder, folder / f"checkpoint-{seed}")
        forget_loaded_stems()
        model = export_of(tmp_path / f"{seed}", TEXTS, text_stem=str(folder))
        expected[seed] = probabilities(model, TEXTS[0])
    forget_loaded_stems()
    models = {seed: Sedem.load(tmp_path / f"{seed}") for seed in expected}
    for seed, model in models.items():
        assert np.array_equal(probabilities(model, TEXTS[0]), expected[seed])
    (stem,) = encoders_in(Checkpoint.read(tmp_path / "2"))
    assert [path for path in stem.contents if path.endswith("safetensors")] == ["model.safetensors"]


def test_an_export_with_broken_files_is_refused_and_leaves_nothing_behind(tmp_path, text_model):
    export_of(tmp_path / "export", TEXTS, text_stem=text_model)
    checkpoint = Checkpoint.read(tmp_path / "export")
    attachments = checkpoint.attachments | {"encoders.0.model.safetensors": b""}
    replace(checkpoint, attachments=attachments).write(tmp_path / "broken")
    with pytest.raises(InvalidInput, match="cannot load the weights"):
        Sedem.load(tmp_path / "broken")
    assert Sedem.load(tmp_path / "export").predict(TEXTS[0]).labels == TEXTS[1]


def test_no_code_is_unpacked_and_nothing_outside_the_folder(tmp_path):
    with carried.unpacking([StemFiles("a", "", "0", {"config.json": b"{}", "model.py": b""})]):
        assert [file.name for file in carried.find("a").folder.iterdir()] == ["config.json"]
    for path in ("../config.json", str(tmp_path / "config.json")):
        stem = StemFiles("b", "", "0", {path: b"{}"})
        with pytest.raises(InvalidInput, match="outside its folder"), carried.unpacking([stem]):
            pass


def test_a_torch_module_cannot_be_carried(tmp_path):
    with pytest.raises(InvalidInput, match="cannot carry stem 'module:"):
        export_of(tmp_path / "export", pictures([0, 1], 4), stem=torch.nn.Conv2d(3, 8, 3))
    assert not list(tmp_path.iterdir())
