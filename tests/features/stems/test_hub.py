"""Stems from the hub's cache, while the hub itself is away."""

import shutil
import socket

import pytest

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.errors import StemUnavailable
from sedem_stream.features.stems import hub
from sedem_stream.features.stems.pretrained import PretrainedRecipe
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.encoders import encoders_in
from sedem_stream.store.format.codec import Packed
from tests.features.hub_cache import COMMIT, LATER_COMMIT, forget_loaded_stems, put_in_cache
from tests.learner.teaching import CPU, pictures
from tests.reliability.fleet import eventually
from tests.streams import SMALL_OPTIONS, accuracy, blobs, refused


@pytest.mark.parametrize("kind", ["texts", "images", "timm's name"])
def test_a_stored_stem_keeps_its_commit_when_main_moves_on(
    cache, kind, save_text_model, save_backbone
):
    def save(seed):
        return save_text_model(seed) if kind == "texts" else save_backbone("test_resnet", seed)

    def new_stem():
        return SentenceStem.of(name, CPU) if kind == "texts" else PretrainedRecipe(name).stem(CPU)

    name = "test_resnet" if kind == "timm's name" else "acme/encoder"
    repository = "timm/test_resnet.r160_in1k" if kind == "timm's name" else name
    put_in_cache(cache, repository, COMMIT, save(0))
    stored = Packed.of(new_stem())
    put_in_cache(cache, repository, LATER_COMMIT, save(1))
    forget_loaded_stems()
    assert stored.unpack().commit == COMMIT
    assert new_stem().commit == LATER_COMMIT


def test_a_download_that_was_cut_short_does_not_count_as_cached(cache, text_model):
    put_in_cache(cache, "acme/encoder", COMMIT, text_model)
    next(cache.rglob("model.safetensors")).unlink()
    with hub.cache_only(), pytest.raises(StemUnavailable, match="not downloaded yet"):
        SentenceStem.of("acme/encoder", CPU)


def test_one_copy_of_the_weights_is_downloaded_last_and_no_code():
    names = "config.json pytorch_model.bin model.safetensors custom.py onnx/config.json tf_model.h5"
    first, last = hub._in_stages([*names.split(), "2_Dense/pytorch_model.bin"])
    assert first == ["config.json", "2_Dense/pytorch_model.bin"]
    assert last == ["model.safetensors"]


def test_a_daemons_stem_is_exported_and_when_out_of_reach_holds_up_no_other_model(
    tmp_path, monkeypatch, backbone
):
    cache = tmp_path / "cache"
    put_in_cache(cache, "acme/encoder", COMMIT, backbone)
    images, vectors = pictures([0, 1], 8), blobs(["cat", "dog"], 8)
    options = "--data-dir", tmp_path / "data", "--stem", "acme/encoder", *SMALL_OPTIONS
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(cache))
        with (
            DaemonProcess(*options) as daemon,
            Client(daemon.address, "images", retry_for=0) as needy,
            Client(daemon.address, "vectors") as other,
        ):
            needy.learn(*images)
            needy.create_checkpoint("now")
            needy.export_checkpoint("now", tmp_path / "export", with_encoders=True)
            (carried,) = encoders_in(Checkpoint.read(tmp_path / "export"))
            assert sorted(carried.contents) == ["config.json", "model.safetensors"]
            with Client(daemon.address, "copy") as copy:
                copy.import_checkpoint("now", tmp_path / "export")
                assert copy.predict(images[0]).labels == needy.predict(images[0]).labels
            other.learn(*vectors)
            daemon.kill()
            cache.rename(tmp_path / "away")
            daemon.start()
            assert accuracy(other, *vectors) == 1
            with refused("UNAVAILABLE", "cannot load the weights of stem 'acme/encoder'"):
                needy.status()
            shutil.copytree(tmp_path / "away", cache, dirs_exist_ok=True)
            assert eventually(needy.status).samples_seen == 8
