"""Refusing, when a model is made, the stems that it could not load later."""

import torch

from sedem_stream.learner.settings import NGRAMS, NO_TEXT, Settings
from sedem_stream.learner.stems.images import find_recipe
from sedem_stream.learner.stems.pretrained import Pretrained
from sedem_stream.learner.stems.sentences import SentenceStem


def check_stem(settings: Settings, device: torch.device) -> None:
    """The default text stem waits for a first text, which most models never see."""
    if isinstance(recipe := find_recipe(settings), Pretrained):
        recipe.working_size(None)
        recipe.stem(device)
    if settings.text_stem not in (Settings.text_stem, NGRAMS, NO_TEXT):
        SentenceStem.of(settings.text_stem, device)
