"""Refusing, when a model is made, the stems that it could not load later."""

import torch

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.images import BUILT_IN, find_recipe
from sedem_stream.features.stems.pretrained import INT8, Pretrained
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.settings import NGRAMS, NO_TEXT, Settings


def check_stem(settings: Settings, device: torch.device) -> None:
    """The default text stem waits for a first text, which most models never see."""
    if settings.text_stem.endswith(INT8) or settings.stem in [name + INT8 for name in BUILT_IN]:
        raise InvalidInput(f"only the name of a pretrained image stem may end in {INT8}")
    if isinstance(recipe := find_recipe(settings), Pretrained):
        # Its graph for photos is made now, so that the first one does not wait for it.
        size = recipe.working_size(None)
        recipe.stem(device).prepared((3, *size))
    if settings.text_stem not in (Settings.text_stem, NGRAMS, NO_TEXT):
        SentenceStem.of(settings.text_stem, device)
