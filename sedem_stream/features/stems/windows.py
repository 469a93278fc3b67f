"""Cutting a long text into windows, for a stem that reads only so much at a time."""

import math
from itertools import pairwise

# A cut moves back this far at most to fall between two words. Some scripts have no spaces.
LONGEST_WORD = 32


def cut(text: str, characters: int) -> list[str]:
    """Cut a text into the fewest even windows of about that many characters at most."""
    count = math.ceil(len(text) / characters)
    if count <= 1:
        return [text]
    reach = min(LONGEST_WORD, len(text) // (2 * count))
    cuts = [_between_words(text, len(text) * part // count, reach) for part in range(1, count)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _between_words(text: str, place: int, reach: int) -> int:
    spaces = (at for at in range(place, place - reach, -1) if text[at].isspace())
    return next(spaces, place)
