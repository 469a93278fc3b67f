"""Sizes as people write them."""

import re

_SIZE = re.compile(r"\s*(\d{1,19}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    """Bytes, or a ValueError. A unit with no B, as in `2G`, is binary.

    >>> parse_size("2 GiB"), parse_size("1.5MB"), parse_size(0)
    (2147483648, 1500000, 0)
    """
    if match := _SIZE.fullmatch(text := str(size)):
        number, prefix, binary = match.groups("")
        base = 1024 if binary or "b" not in text.lower() else 1000
        if (count := int(float(number) * base ** " kmgt".find(prefix.lower() or " "))) < 2**63:
            return count
    raise ValueError(f"{text[:80]!r} is not a size, such as 2GiB, 500MB or 0")
