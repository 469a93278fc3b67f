"""A frozen sentence-transformers model as the text stem, by name or from a folder."""

import copy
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

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems import weights
from sedem_stream.features.stems.conversion import converted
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


@dataclass(frozen=True)
class SentenceStem:
    """A reference to a model. The weights are not stored, so they are checked on restoring."""

    name: str
    digest: Tensor
    """The weights' SHA-256, as bytes on the model's device."""
    check_features: Tensor
    """Of a fixed text, which show whether the tokenizer, the prompt or the pooling has changed."""

    @classmethod
    def of(cls, name: str, device: torch.device) -> Self:
        network = _load(name, torch.empty(0, device=device).device)
        return cls(name, network.digest.clone(), network.check_features.clone())

    def __post_init__(self) -> None:
        network = _load(self.name, self.digest.device)
        weights.require_same_weights(self.name, network.digest, self.digest)
        if weights.differ(network.check_features, self.check_features):
            raise InvalidInput(
                f"stem {self.name!r} gives other features than the model was learned with; restore "
                "its tokenizer and its settings, or the sentence-transformers of that time"
            )

    @property
    def key(self) -> str:
        return f"{self.name}@{weights.short(self.digest)}"

    @property
    def width(self) -> int:
        return len(self.check_features)

    def __call__(self, texts: Sequence[str], *, repeatably: bool = False) -> Tensor:
        """`[texts, width]`, on the CPU."""
        return _load(self.name, self.digest.device)(texts, repeatably)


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
    def __init__(self, name: str, model: Any, digest: Tensor) -> None:
        self.model, self.digest = model, digest
        # A tokenizer sets its padding as it goes, so two threads cannot share one.
        self._tokenizing = threading.Lock()
        self._in_torch = _Features(model, self._tokenized([TEST_TEXT]))
        # A model may take other paths for long texts, so the graph is checked at both ends.
        longest = self._inputs(["a b " * (CONVERTED_TOKENS // 2)])
        examples = [self._inputs([TEST_TEXT] * 2), self._inputs([""] * 3), longest]
        has_mask = "attention_mask" in self._in_torch.names
        self._converted = converted(name, self._in_torch, examples) if has_mask else self._in_torch
        self.check_features = self([TEST_TEXT], repeatably=False)[0].to(digest.device)

    @torch.no_grad()
    def __call__(self, texts: Sequence[str], repeatably: bool) -> Tensor:
        """Only texts with the same number of tokens share a pass, so none is padded."""
        longest = CHARACTERS_PER_TOKEN * min(self.model.max_seq_length or MOST_TOKENS, MOST_TOKENS)
        texts = [text[:longest] for text in texts]
        if len(texts) == 1 and not repeatably:
            return self._forward(texts)
        budget = (REPEATABLE_TOKENS if repeatably else PASS_TOKENS)[not self.digest.is_cpu]
        features = dict[str, Tensor]()
        for tokens, alike in self._by_length(list(dict.fromkeys(texts))).items():
            size = max(budget // max(tokens, 1), 1)
            for start in range(0, len(alike), size):
                stop_if_abandoned()
                group = alike[start : start + size]
                embeddings = self._forward(weights.filled(group, size) if repeatably else group)
                features.update(zip(group, embeddings, strict=False))
        return torch.stack([features[text] for text in texts])

    def _by_length(self, texts: list[str]) -> dict[int, list[str]]:
        groups = defaultdict(list)
        for start in range(0, len(texts), CHUNK):
            stop_if_abandoned()
            chunk = texts[start : start + CHUNK]
            # A model of static word vectors pads nothing, and has no mask.
            mask = self._tokenized(chunk).get("attention_mask", torch.ones(len(chunk), 1))
            for text, tokens in zip(chunk, mask.sum(1).tolist(), strict=True):
                groups[int(tokens)].append(text)
        return groups

    def _tokenized(self, texts: list[str]) -> dict[str, Any]:
        prompt = self.model.prompts.get(self.model.default_prompt_name)
        with self._tokenizing:
            return dict(self.model.preprocess(texts, prompt=prompt))

    def _inputs(self, texts: list[str]) -> list[Tensor]:
        tokenized = self._tokenized(texts)
        return [tokenized[name].to(self.digest.device) for name in self._in_torch.names]

    def _forward(self, texts: list[str]) -> Tensor:
        inputs = self._inputs(texts)
        forward = self._converted if inputs[0].shape[-1] <= CONVERTED_TOKENS else self._in_torch
        return forward(*inputs).cpu()


@cache
def _load(name: str, device: torch.device) -> _Network:
    """The one copy of a model that all of a process's models on `device` share."""
    advice = "; for texts with no download, use --text-stem ngrams (in Python, text_stem='ngrams')"
    with weights.loading(name, advice), weights.quiet_transformers():
        if name.startswith(weights.MODULE):
            model = copy.deepcopy(weights.registered(name))
        else:
            # Takes seconds, and most models never need it.
            from sentence_transformers import SentenceTransformer

            source = str(Path(name).expanduser()) if name.startswith("~") else name
            model = SentenceTransformer(
                source, device="cpu", trust_remote_code=False, model_kwargs=dict(weights.IN_FLOAT32)
            )
        digest = weights.digest_of(model).to(device)
        return _Network(name, model.eval().to(device, torch.float32), digest)
