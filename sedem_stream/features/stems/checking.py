"""Refusing, when a model is made, the stems that it could not load later."""

import torch

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.images import AUTOMATIC, BUILT_IN, find_recipe
from sedem_stream.features.stems.pretrained import INT8, PretrainedRecipe
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.settings import AUTO, NGRAMS, NO_TEXT, Settings


def check_stem(settings: Settings, device: torch.device) -> None:
    """Load the pretrained stems that the settings name, or refuse them.

    An automatic stem is not loaded until the first text or photo, which most models never see.
    """
    unquantisable = [name + INT8 for name in (*BUILT_IN, *AUTOMATIC)]
    if settings.text_stem.endswith(INT8) or settings.stem in unquantisable:
        raise InvalidInput(f"only the name of a pretrained image stem may end in {INT8}")
    recipe = find_recipe(settings)
    if isinstance(recipe, PretrainedRecipe):
        # Its graph for photos is made now, so that the first one does not wait for it.
        size = recipe.working_size(None)
        recipe.stem(device).prepare((3, *size))
    if settings.text_stem not in (AUTO, NGRAMS, NO_TEXT):
        SentenceStem.of(settings.text_stem, device)
