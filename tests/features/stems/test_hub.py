"""Stems from the hub's cache, while the hub itself is away."""

import shutil
import socket
from pathlib import Path

import huggingface_hub
import pytest

from reliability.fleet import eventually
from sedem_client import Client
from sedem_stream.errors import StemUnavailable
from sedem_stream.features.stems import hub, pretrained, sentences
from sedem_stream.features.stems.pretrained import Pretrained
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.service.process import DaemonProcess
from sedem_stream.store.format.codec import Packed
from tests.learner.teaching import CPU, pictures
from tests.streams import SMALL_OPTIONS, accuracy, blobs, refused

FIRST, SECOND = "a" * 40, "b" * 40


def put_in_cache(cache, repository, commit, folder):
    """Leave what a download of `main` would."""
    root = Path(cache) / f"models--{repository.replace('/', '--')}"
    shutil.copytree(folder, root / "snapshots" / commit)
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text(commit)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache. It fails the test if the hub is asked for anything."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the hub was asked"))
    yield tmp_path / "cache"
    sentences._load.cache_clear()
    pretrained._load.cache_clear()


@pytest.mark.parametrize("kind", ["texts", "images", "timm's name"])
def test_a_stored_stem_keeps_its_commit_when_main_moves_on(
    cache, kind, save_text_model, save_backbone
):
    def save(seed):
        return save_text_model(seed) if kind == "texts" else save_backbone("test_resnet", seed)

    def new_stem():
        return SentenceStem.of(name, CPU) if kind == "texts" else Pretrained(name).stem(CPU)

    name = "test_resnet" if kind == "timm's name" else "acme/encoder"
    repository = "timm/test_resnet.r160_in1k" if kind == "timm's name" else name
    put_in_cache(cache, repository, FIRST, save(0))
    stored = Packed.of(new_stem())
    put_in_cache(cache, repository, SECOND, save(1))
    sentences._load.cache_clear()
    pretrained._load.cache_clear()
    assert stored.unpack().commit == FIRST
    assert new_stem().commit == SECOND


def test_a_download_that_was_cut_short_does_not_count_as_cached(cache, text_model):
    put_in_cache(cache, "acme/encoder", FIRST, text_model)
    next(cache.rglob("model.safetensors")).unlink()
    with hub.cache_only(), pytest.raises(StemUnavailable, match="not downloaded yet"):
        SentenceStem.of("acme/encoder", CPU)


def test_one_copy_of_the_weights_is_downloaded_last_and_no_code():
    names = "config.json pytorch_model.bin model.safetensors custom.py onnx/config.json tf_model.h5"
    first, last = hub._in_stages([*names.split(), "2_Dense/pytorch_model.bin"])
    assert first == ["config.json", "2_Dense/pytorch_model.bin"]
    assert last == ["model.safetensors"]


def test_a_stem_that_is_out_of_reach_holds_up_no_other_model_and_is_retried(
    tmp_path, monkeypatch, backbone
):
    cache = tmp_path / "cache"
    put_in_cache(cache, "acme/encoder", FIRST, backbone)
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
            other.learn(*vectors)
            daemon.kill()
            cache.rename(tmp_path / "away")
            daemon.start()
            assert accuracy(other, *vectors) == 1
            with refused("UNAVAILABLE", "cannot load the weights of stem 'acme/encoder'"):
                needy.status()
            shutil.copytree(tmp_path / "away", cache, dirs_exist_ok=True)
            assert eventually(needy.status).samples_seen == 8
