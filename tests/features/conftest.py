import json
import re
import socket

import huggingface_hub
import pytest
import timm
import torch
from safetensors.torch import save_file

from sedem_stream.features.stems import conversion
from sedem_stream.features.stems.sentences import SentenceStem
from tests.features.hub_cache import forget_loaded_stems
from tests.texts import tickets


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


def seeded(build, seed=0):
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return build()


@pytest.fixture(scope="session")
def save_text_model(tmp_path_factory):
    """Writes a tiny BERT, with random weights, as a sentence-transformers folder."""
    from sentence_transformers import SentenceTransformer
    from transformers import BertConfig, BertModel, BertTokenizer

    words = sorted({*re.findall(r"[a-z]+", " ".join(tickets(90).text).lower()), "query"})
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    sizes = {"hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = BertConfig(vocab_size=len(vocabulary), intermediate_size=64, **sizes)

    def save(seed=0, **options):
        folder = tmp_path_factory.mktemp("bert")
        seeded(lambda: BertModel(config), seed).save_pretrained(folder)
        BertTokenizer({word: at for at, word in enumerate(vocabulary)}).save_pretrained(folder)
        model = SentenceTransformer(str(folder), **options)
        model.max_seq_length = 32
        model.save(str(folder / "model"), create_model_card=False)
        return folder / "model"

    return save


@pytest.fixture(scope="session")
def text_model(save_text_model):
    return str(save_text_model())


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of the hub. It fails the test if the hub is asked for anything."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the hub was asked"))
    yield tmp_path / "cache"
    forget_loaded_stems()


@pytest.fixture
def texts_encoded(monkeypatch):
    """Every text that a sentence-transformers stem is given from now on."""
    seen, encode = [], SentenceStem.__call__

    def recorded(stem, texts, **options):
        seen.extend(texts)
        return encode(stem, texts, **options)

    monkeypatch.setattr(SentenceStem, "__call__", recorded)
    return seen


@pytest.fixture
def graph_runs(monkeypatch):
    """The shape of each pass through ONNX Runtime from now on."""
    shapes, session = [], conversion._onnxruntime().InferenceSession
    run = session.run

    def recorded(self, outputs, inputs):
        shapes.append(next(iter(inputs.values())).shape)
        return run(self, outputs, inputs)

    monkeypatch.setattr(session, "run", recorded)
    return shapes
