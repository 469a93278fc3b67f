"""A frozen sentence-transformers model as the text stem, by name or from a folder."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import carried, hub, weights
from sedem_stream.features.stems.carried import CarriedStem, StemFiles
from sedem_stream.features.stems.text_network import TextNetwork

# Without these, the library would quietly pool or tokenise in a way of its own.
REQUIRED_FILES = ("modules.json", "tokenizer_config.json")
# This is about 240 tokens of English, which the default encoder reads at once. With a quarter of
# it, a decisive sentence in a long text was found less often.
WINDOW_CHARACTERS = 1024
# The cards of the e5 models ask for this prompt when embeddings are features. Their files lack it.
E5_NAME = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE)
E5_PROMPT = "query: "


@dataclass(frozen=True)
class SentenceStem:
    """A reference to a model. Its weights are not stored, so they are checked on restoring."""

    name: str
    digest: Tensor
    """The weights' SHA-256, as bytes on the model's device."""
    check_features: Tensor
    """A fixed text's features, which show whether the tokenizer, prompt or pooling has changed."""
    commit: str = ""
    """The commit of its repository on the hub. It is empty for a folder, and in earlier formats."""
    prompt: str = ""
    """What is put before each text, in place of the model's default prompt."""

    @classmethod
    def of(cls, name: str, device: torch.device) -> Self:
        """Load what `name` means for a new model, or refuse it with the reason."""
        network = _load(name, "", weights.indexed_device(device), carried.find(name))
        digest = network.digest.clone()
        check_features = network.check_features.clone()
        prompt = _classification_prompt(name, network.model)
        return cls(name, digest, check_features, network.commit, prompt)

    def __post_init__(self) -> None:
        network = self._network
        weights.require_same_weights(self.name, network.digest, self.digest)
        if weights.differ(network.check_features, self.check_features):
            raise InvalidInput(
                f"stem {self.name!r} gives other features than the model was learned with; restore "
                "its tokenizer and its settings, or the sentence-transformers of that time"
            )

    @property
    def key(self) -> str:
        """A string that two stems share only if they give the same features."""
        key = f"{self.name}@{weights.short_digest(self.digest)}"
        return f"{key}, after {self.prompt!r}" if self.prompt else key

    @property
    def width(self) -> int:
        return len(self.check_features)

    @property
    def is_monolingual(self) -> bool:
        return self._network.is_monolingual

    def __call__(self, texts: Sequence[str], *, repeatably: bool = False) -> Tensor:
        """Return `[texts, width]` features on the CPU.

        With `repeatably`, a text's features have the same bits whatever comes with it.
        """
        return self._network.encode(texts, self.prompt, repeatably=repeatably)

    def windows(self, text: str) -> list[str]:
        """Cut a text into windows that are short enough to be read whole."""
        return self._network.windows(text, WINDOW_CHARACTERS, self.prompt)

    def files(self) -> StemFiles:
        """Read the files from which the stem was loaded, for an export to carry."""
        return StemFiles.read(self.name, self.commit, self.digest, self._network.folder)

    @property
    def _network(self) -> TextNetwork:
        return _load(self.name, self.commit, self.digest.device, self._carried)

    @cached_property
    def _carried(self) -> CarriedStem | None:
        return carried.find(self.name, self.digest)


def _classification_prompt(name: str, model: Any) -> str:
    """Return the prompt that the model's makers give for classifying, unless it has a default."""
    if model.default_prompt_name:
        return ""
    prompts = {task.lower(): prompt for task, prompt in model.prompts.items()}
    if prompts.get("classification"):
        return prompts["classification"]
    return E5_PROMPT if E5_NAME.search(name) else ""


@cache
def _load(name: str, commit: str, device: torch.device, source: CarriedStem | None) -> TextNetwork:
    """Return the one copy of a network that all of a process's models on `device` share.

    It comes from `source` if an export carried it. An empty `commit` means the current one.
    """
    if source and commit != source.commit:
        return _load(name, source.commit, device, source)
    advice = "; for texts with no download, use --text-stem ngrams (in Python, text_stem='ngrams')"
    with weights.loading(name, advice):
        if source:
            folder = source.folder
        elif repository := _repository(name):
            folder = hub.snapshot(repository, commit, REQUIRED_FILES)
            if not commit:
                return _load(name, folder.name, device, None)
        else:
            folder = Path(name).expanduser().absolute()
        with weights.loading_lock:
            return _read(name, commit, folder, device)


@cache
def _read(name: str, commit: str, folder: Path, device: torch.device) -> TextNetwork:
    """Read the network. This second cache serves threads that missed `_load`'s at the same time."""
    with weights.quiet_transformers():
        model = _open_model(name, folder)
        digest = weights.digest_of(model).to(device)
        return TextNetwork(name, commit, folder, model.eval().to(device, torch.float32), digest)


def _repository(name: str) -> str | None:
    """Return the repository that sentence-transformers takes `name` for, if any."""
    if name.startswith(weights.MODULE_PREFIX) or Path(name).expanduser().exists():
        return None
    if "/" in name:
        return name if hub.is_repository(name) else None
    from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

    return name if name.lower() in ORIGINAL_TRANSFORMER_MODELS else f"sentence-transformers/{name}"


def _open_model(name: str, folder: Path) -> Any:
    if name.startswith(weights.MODULE_PREFIX):
        return copy.deepcopy(weights.registered(name))
    if not folder.is_dir():
        raise FileNotFoundError("there is no such folder")
    # This import takes seconds, and most models never need it.
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(
        str(folder), device="cpu", trust_remote_code=False, model_kwargs=dict(weights.IN_FLOAT32)
    )
