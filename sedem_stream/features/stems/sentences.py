"""A frozen sentence-transformers model as the text stem, by name or from a folder."""

import copy
import math
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.caching import cached_property
from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import carried, hub, weights
from sedem_stream.features.stems.carried import Carried, StemFiles
from sedem_stream.features.stems.conversion import converted
from sedem_stream.features.stems.windows import cut
from sedem_stream.interruption import stop_if_abandoned

# Tokens in one forward pass, on a CPU and on a GPU. A pass that must be repeatable is always full.
PASS_TOKENS, REPEATABLE_TOKENS = (1024, 16384), (64, 2048)
# A text is cut to this many characters for each token that the model reads, to spare the tokenizer.
CHARACTERS_PER_TOKEN, MOST_TOKENS = 32, 8192
# Texts of more tokens run in torch, since checking a graph at their length would take long.
CONVERTED_TOKENS = 512
# Texts tokenised at a time.
CHUNK = 256
TEST_TEXT = "Größe 42: my card hasn't arrived yet!"
# Without these, the library would quietly pool or tokenise in a way of its own.
NEEDED_FILES = ("modules.json", "tokenizer_config.json")
# About 240 tokens of English, which the default encoder reads at once. With a quarter of this, a
# decisive sentence in a long text was found less often.
WINDOW_CHARACTERS = 1024
# A window that has too many tokens is halved, down to this. Special tokens number fewer.
SHORTEST_WINDOW = 16
# English models know 30,000 to 50,000 tokens, and multilingual ones 105,000 or more.
MULTILINGUAL_TOKENS = 100_000
# The cards of the e5 models ask for this prompt when embeddings are features. Their files lack it.
E5_NAME, E5_PROMPT = re.compile(r"\be5-(small|base|large)(?!.*instruct)", re.IGNORECASE), "query: "


@dataclass(frozen=True)
class SentenceStem:
    """A reference to a model. The weights are not stored, so they are checked on restoring."""

    name: str
    digest: Tensor
    """The weights' SHA-256, as bytes on the model's device."""
    check_features: Tensor
    """Of a fixed text, which show whether the tokenizer, the prompt or the pooling has changed."""
    commit: str = ""
    """The commit of its repository on the hub. It is empty for a folder, and in earlier formats."""
    prompt: str = ""
    """Comes before each text, in place of the model's default prompt."""

    @classmethod
    def of(cls, name: str, device: torch.device) -> Self:
        network = _load(name, "", torch.empty(0, device=device).device, carried.find(name))
        digest = network.digest.clone()
        check_features = network.check_features.clone()
        return cls(name, digest, check_features, network.commit, _prompt(name, network.model))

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
        key = f"{self.name}@{weights.short(self.digest)}"
        return f"{key}, after {self.prompt!r}" if self.prompt else key

    @property
    def width(self) -> int:
        return len(self.check_features)

    @property
    def is_monolingual(self) -> bool:
        return self._network.is_monolingual

    def __call__(self, texts: Sequence[str], *, repeatably: bool = False) -> Tensor:
        """`[texts, width]`, on the CPU."""
        return self._network(texts, repeatably, self.prompt)

    def windows(self, text: str) -> list[str]:
        """Cut a text into parts that are read to their ends."""
        return self._network.windows(text, WINDOW_CHARACTERS, self.prompt)

    def files(self) -> StemFiles:
        """Read the files from which it was loaded, for an export to carry."""
        return StemFiles.read(self.name, self.commit, self.digest, self._network.folder)

    @property
    def _network(self) -> "_Network":
        return _load(self.name, self.commit, self.digest.device, self._carried)

    @cached_property
    def _carried(self) -> Carried | None:
        return carried.find(self.name, self.digest)


class _Features(nn.Module):
    """The model as a function of a pass's tensors alone, which is what can be traced."""

    def __init__(self, model: Any, example: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        self.names = [name for name, value in example.items() if isinstance(value, Tensor)]
        self._constants = {name: example[name] for name in example.keys() - self.names}

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.names, tensors, strict=True)) | self._constants
        embeddings = self.model(inputs)["sentence_embedding"][:, : self.model.truncate_dim].float()
        # These models are trained on angles. This length gives the values a variance of about 1.
        return F.normalize(embeddings) * int(embeddings.shape[1]) ** 0.5


class _Network:
    def __init__(self, name: str, commit: str, folder: Path, model: Any, digest: Tensor) -> None:
        self.commit, self.folder, self.model, self.digest = commit, folder, model, digest
        self._most_tokens = min(model.max_seq_length or MOST_TOKENS, MOST_TOKENS)
        self._default_prompt = model.prompts.get(model.default_prompt_name) or ""
        self.is_monolingual = len(model.tokenizer.get_vocab()) < MULTILINGUAL_TOKENS
        # A tokenizer sets its padding as it goes, so two threads cannot share one.
        self._tokenizing = threading.Lock()
        self._in_torch = _Features(model, self._tokenized([TEST_TEXT]))
        # A model may take other paths for long texts, so the graph is checked at both ends.
        longest = self._inputs(["a b " * (CONVERTED_TOKENS // 2)])
        examples = [self._inputs([TEST_TEXT] * 2), self._inputs([""] * 3), longest]
        has_mask = "attention_mask" in self._in_torch.names
        self._converted = converted(name, self._in_torch, examples) if has_mask else self._in_torch
        self.check_features = self([TEST_TEXT], repeatably=False)[0].to(digest.device)

    def windows(self, text: str, characters: int, prompt: str) -> list[str]:
        windows = []
        for window in cut(text, characters):
            if len(window) <= SHORTEST_WINDOW or self._fits(window, prompt):
                windows.append(window)
            else:
                windows += self.windows(window, math.ceil(len(window) / 2), prompt)
        return windows

    @torch.no_grad()
    def __call__(self, texts: Sequence[str], repeatably: bool, prompt: str = "") -> Tensor:
        """Only texts with the same number of tokens share a pass, so none is padded."""
        longest = CHARACTERS_PER_TOKEN * self._most_tokens
        texts = [text[:longest] for text in texts]
        if len(texts) == 1 and not repeatably:
            return self._forward(texts, prompt)
        budget = (REPEATABLE_TOKENS if repeatably else PASS_TOKENS)[not self.digest.is_cpu]
        features = dict[str, Tensor]()
        for tokens, alike in self._by_length(list(dict.fromkeys(texts)), prompt).items():
            size = max(budget // max(tokens, 1), 1)
            for start in range(0, len(alike), size):
                stop_if_abandoned()
                group = alike[start : start + size]
                in_pass = weights.filled(group, size) if repeatably else group
                features.update(zip(group, self._forward(in_pass, prompt), strict=False))
        return torch.stack([features[text] for text in texts])

    def _fits(self, text: str, prompt: str) -> bool:
        # A token takes a byte at least, which spares a short text the tokenizer.
        size = len(f"{prompt or self._default_prompt}{text}".encode())
        if size + SHORTEST_WINDOW < self._most_tokens:
            return True
        (tokens,) = self._by_length([text], prompt)
        return bool(tokens < self._most_tokens)

    def _by_length(self, texts: list[str], prompt: str) -> dict[int, list[str]]:
        groups = defaultdict(list)
        for start in range(0, len(texts), CHUNK):
            stop_if_abandoned()
            chunk = texts[start : start + CHUNK]
            # A model of static word vectors pads nothing, and has no mask.
            mask = self._tokenized(chunk, prompt).get("attention_mask", torch.ones(len(chunk), 1))
            for text, tokens in zip(chunk, mask.sum(1).tolist(), strict=True):
                groups[int(tokens)].append(text)
        return groups

    def _tokenized(self, texts: list[str], prompt: str = "") -> dict[str, Any]:
        with self._tokenizing:
            return dict(self.model.preprocess(texts, prompt=prompt or self._default_prompt or None))

    def _inputs(self, texts: list[str], prompt: str = "") -> list[Tensor]:
        tokenized = self._tokenized(texts, prompt)
        return [tokenized[name].to(self.digest.device) for name in self._in_torch.names]

    def _forward(self, texts: list[str], prompt: str) -> Tensor:
        inputs = self._inputs(texts, prompt)
        forward = self._converted if inputs[0].shape[-1] <= CONVERTED_TOKENS else self._in_torch
        return forward(*inputs).cpu()


def _prompt(name: str, model: Any) -> str:
    """Return the prompt that the model's makers give for classifying, unless it has a default."""
    if model.default_prompt_name:
        return ""
    prompts = {task.lower(): prompt for task, prompt in model.prompts.items()}
    return prompts.get("classification") or (E5_PROMPT if E5_NAME.search(name) else "")


@cache
def _load(name: str, commit: str, device: torch.device, source: Carried | None) -> _Network:
    """The one copy of a model that all of a process's models on `device` share."""
    if source and commit != source.commit:
        return _load(name, source.commit, device, source)
    advice = "; for texts with no download, use --text-stem ngrams (in Python, text_stem='ngrams')"
    with weights.loading(name, advice):
        if source:
            folder = source.folder
        elif repository := _repository(name):
            folder = hub.snapshot(repository, commit, NEEDED_FILES)
            if not commit:
                return _load(name, folder.name, device, None)
        else:
            folder = Path(name).expanduser().absolute()
        with weights.one_at_a_time:
            return _read(name, commit, folder, device)


@cache
def _read(name: str, commit: str, folder: Path, device: torch.device) -> _Network:
    """It is cached apart from `_load`, for the threads that missed that cache together."""
    with weights.quiet_transformers():
        model = _model(name, folder)
        digest = weights.digest_of(model).to(device)
        return _Network(name, commit, folder, model.eval().to(device, torch.float32), digest)


def _repository(name: str) -> str | None:
    """Return the repository that sentence-transformers takes `name` for, if any."""
    if name.startswith(weights.MODULE) or Path(name).expanduser().exists():
        return None
    if "/" in name:
        return name if hub.is_repository(name) else None
    from sentence_transformers.util import ORIGINAL_TRANSFORMER_MODELS

    return name if name.lower() in ORIGINAL_TRANSFORMER_MODELS else f"sentence-transformers/{name}"


def _model(name: str, folder: Path) -> Any:
    if name.startswith(weights.MODULE):
        return copy.deepcopy(weights.registered(name))
    if not folder.is_dir():
        raise FileNotFoundError("there is no such folder")
    # Takes seconds, and most models never need it.
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(
        str(folder), device="cpu", trust_remote_code=False, model_kwargs=dict(weights.IN_FLOAT32)
    )
