"""Cutting a long text into windows, for a stem that reads only so much at a time."""

import math
from itertools import pairwise

# A cut moves back this far at most to fall between two words. Some scripts have no spaces.
MAX_SHIFT_CHARACTERS = 32


def cut(text: str, characters: int) -> list[str]:
    """Cut a text into the fewest windows of even length that have about `characters` at most."""
    count = math.ceil(len(text) / characters)
    if count <= 1:
        return [text]
    max_shift = min(MAX_SHIFT_CHARACTERS, len(text) // (2 * count))
    even_cuts = [len(text) * part // count for part in range(1, count)]
    cuts = [_space_before(text, index, max_shift) for index in even_cuts]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _space_before(text: str, index: int, max_shift: int) -> int:
    """Find the nearest space at or shortly before `index`. Return `index` if there is none."""
    for candidate in range(index, index - max_shift, -1):
        if text[candidate].isspace():
            return candidate
    return index
