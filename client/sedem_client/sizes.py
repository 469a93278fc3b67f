"""Sizes as people write them."""

import re

_SIZE = re.compile(r"\s*(\d{1,19}(?:\.\d+)?)\s*(?:([kmgt])(i?))?(b?)\s*")
_POWERS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}


def parse_size(size: int | str) -> int:
    """Return a size in bytes, or raise `ValueError`. A unit with no B, as in `2G`, is binary.

    >>> parse_size("2 GiB"), parse_size("1.5MB"), parse_size(0)
    (2147483648, 1500000, 0)
    """
    text = str(size)
    if match := _SIZE.fullmatch(text.lower()):
        number, prefix, has_i, has_b = match.groups("")
        base = 1000 if has_b and not has_i else 1024
        count = int(float(number) * base ** _POWERS[prefix])
        if count < 2**63:
            return count
    raise ValueError(f"{text[:80]!r} is not a size, such as 2GiB, 500MB or 0")
