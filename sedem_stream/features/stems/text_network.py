"""Running a loaded sentence-transformers model: tokenising, batching and the forward pass."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from sedem_stream.features.stems import weights
from sedem_stream.features.stems.conversion import Forward, to_onnx
from sedem_stream.features.stems.windows import cut
from sedem_stream.interruption import stop_if_abandoned

# A forward pass takes at most this many tokens.
CPU_PASS_TOKENS = 1024
GPU_PASS_TOKENS = 16384
# A repeatable pass is smaller, since it is always filled up to its size.
CPU_REPEATABLE_PASS_TOKENS = 64
GPU_REPEATABLE_PASS_TOKENS = 2048
# No model reads more of a text than this.
MAX_TOKENS = 8192
# A text is cut to this many characters for each token that the model reads, to spare the tokenizer.
MAX_CHARACTERS_PER_TOKEN = 32
# Longer texts run in torch, since checking an ONNX graph at their length would take long.
MAX_ONNX_TOKENS = 512
TEXTS_TOKENISED_AT_ONCE = 256
# A window that has too many tokens is halved, down to this length.
MIN_WINDOW_CHARACTERS = 16
# A tokenizer adds fewer special tokens than this to a text.
MAX_SPECIAL_TOKENS = 16
# English models know 30,000 to 50,000 tokens, and multilingual ones 105,000 or more.
MULTILINGUAL_VOCABULARY_TOKENS = 100_000
# Stored models hold this text's features.
CHECK_TEXT = "Größe 42: my card hasn't arrived yet!"


class TextNetwork:
    """A loaded model, which any number of threads and of stems may share."""

    def __init__(self, name: str, commit: str, folder: Path, model: Any, digest: Tensor) -> None:
        self.commit = commit
        self.folder = folder
        self.model = model
        self.digest = digest
        self.is_monolingual = len(model.tokenizer.get_vocab()) < MULTILINGUAL_VOCABULARY_TOKENS
        self._max_tokens = min(model.max_seq_length or MAX_TOKENS, MAX_TOKENS)
        self._default_prompt = model.prompts.get(model.default_prompt_name) or ""
        # A tokenizer sets its padding as it goes, so two threads cannot use one at once.
        self._tokenizer_lock = threading.Lock()
        self._in_torch = _TraceableModel(model, self._tokenise([CHECK_TEXT]))
        self._in_onnx = self._convert(name)
        self.check_features = self.encode([CHECK_TEXT])[0].to(digest.device)

    def windows(self, text: str, characters: int, prompt: str) -> list[str]:
        """Cut a text into windows of about `characters`, and halve those with too many tokens."""
        windows = []
        for window in cut(text, characters):
            if len(window) <= MIN_WINDOW_CHARACTERS or self._fits(window, prompt):
                windows.append(window)
            else:
                windows += self.windows(window, math.ceil(len(window) / 2), prompt)
        return windows

    @torch.no_grad()
    def encode(self, texts: Sequence[str], prompt: str = "", *, repeatably: bool = False) -> Tensor:
        """Return `[texts, width]` features on the CPU.

        Only texts with the same number of tokens share a forward pass, so none is padded.
        """
        max_characters = MAX_CHARACTERS_PER_TOKEN * self._max_tokens
        texts = [text[:max_characters] for text in texts]
        if len(texts) == 1 and not repeatably:
            return self._forward(texts, prompt)

        distinct = list(dict.fromkeys(texts))
        features: dict[str, Tensor] = {}
        for tokens, group in self._group_by_length(distinct, prompt).items():
            size = max(self._pass_tokens(repeatably) // max(tokens, 1), 1)
            for start in range(0, len(group), size):
                stop_if_abandoned()
                wanted = group[start : start + size]
                in_pass = weights.fill_pass(wanted, size) if repeatably else wanted
                features.update(zip(wanted, self._forward(in_pass, prompt), strict=False))
        return torch.stack([features[text] for text in texts])

    def _convert(self, name: str) -> Forward:
        # A model of static word vectors has no attention, and gains nothing from a graph.
        if "attention_mask" not in self._in_torch.input_names:
            return self._in_torch
        # A model may take other paths for long texts, so the graph is checked at both extremes.
        usual = self._inputs([CHECK_TEXT] * 2)
        shortest = self._inputs([""] * 3)
        longest = self._inputs(["a b " * (MAX_ONNX_TOKENS // 2)])
        return to_onnx(name, self._in_torch, [usual, shortest, longest])

    def _pass_tokens(self, repeatably: bool) -> int:
        if self.digest.is_cpu:
            return CPU_REPEATABLE_PASS_TOKENS if repeatably else CPU_PASS_TOKENS
        return GPU_REPEATABLE_PASS_TOKENS if repeatably else GPU_PASS_TOKENS

    def _fits(self, text: str, prompt: str) -> bool:
        # A token takes a byte at least, which spares a short text the tokenizer.
        size = len(f"{prompt or self._default_prompt}{text}".encode())
        if size + MAX_SPECIAL_TOKENS < self._max_tokens:
            return True
        (tokens,) = self._count_tokens([text], prompt)
        return bool(tokens < self._max_tokens)

    def _group_by_length(self, texts: list[str], prompt: str) -> dict[int, list[str]]:
        groups = defaultdict(list)
        for start in range(0, len(texts), TEXTS_TOKENISED_AT_ONCE):
            chunk = texts[start : start + TEXTS_TOKENISED_AT_ONCE]
            for text, tokens in zip(chunk, self._count_tokens(chunk, prompt), strict=True):
                groups[tokens].append(text)
        return groups

    def _count_tokens(self, texts: list[str], prompt: str) -> list[int]:
        stop_if_abandoned()
        mask = self._tokenise(texts, prompt).get("attention_mask")
        if mask is None:
            # A model of static word vectors pads nothing, so any texts may share a pass.
            return [1] * len(texts)
        return mask.sum(1).tolist()

    def _tokenise(self, texts: list[str], prompt: str = "") -> dict[str, Any]:
        with self._tokenizer_lock:
            return dict(self.model.preprocess(texts, prompt=prompt or self._default_prompt or None))

    def _inputs(self, texts: list[str], prompt: str = "") -> list[Tensor]:
        tokenised = self._tokenise(texts, prompt)
        return [tokenised[name].to(self.digest.device) for name in self._in_torch.input_names]

    def _forward(self, texts: list[str], prompt: str) -> Tensor:
        inputs = self._inputs(texts, prompt)
        tokens = inputs[0].shape[-1]
        forward = self._in_onnx if tokens <= MAX_ONNX_TOKENS else self._in_torch
        return forward(*inputs).cpu()


class _TraceableModel(nn.Module):
    """The model as a function of positional tensors alone, which is what can be traced."""

    def __init__(self, model: Any, example: dict[str, Any]) -> None:
        super().__init__()
        self.model = model
        self.input_names = [name for name, value in example.items() if isinstance(value, Tensor)]
        self._constants = {name: example[name] for name in example.keys() - self.input_names}

    def forward(self, *tensors: Tensor) -> Tensor:
        inputs = dict(zip(self.input_names, tensors, strict=True)) | self._constants
        embeddings = self.model(inputs)["sentence_embedding"][:, : self.model.truncate_dim].float()
        # These models are trained on angles. This norm gives the values a variance of about 1.
        return F.normalize(embeddings) * int(embeddings.shape[1]) ** 0.5
