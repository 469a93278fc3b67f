"""Parsing a JSON body in pieces, once it is known what that will cost.

A parser holds the interpreter lock to the end, and makes 64 bytes of a 3-byte `[],`. But a text can
be cut at any comma: close the open brackets, open them again in the next piece, and join the two.
"""

import secrets
from dataclasses import dataclass
from typing import Any

import jiter
import numpy as np

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.limits import MAX_CELLS, Limits
from sedem_stream.service.wire import ITEM_BYTES

# At worst, a few milliseconds of parsing.
PIECE_BYTES = 1 << 18
# A batch of images needs five.
MAX_DEPTH = 16
# The garbage collector visits each list and object, and every thread waits meanwhile.
MAX_CONTAINERS = 1 << 20
# Far more than a row has columns, and more than one piece can hold.
MAX_KEYS = 1 << 18

_UNMARKED = bytes(set(range(256)) - set(b'"[]{},'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_CLOSERS = bytes.maketrans(b"[{", b"]}")
# In a piece, the key of what the piece before began.
_CONTINUED = secrets.token_hex(8)


@dataclass(frozen=True)
class _Cut:
    at: int
    open_brackets: bytes


class JsonBody:
    """Measured when it is made, which takes little memory."""

    def __init__(self, data: bytes, limits: Limits, piece_bytes: int = PIECE_BYTES) -> None:
        self.values = self._containers = 0
        # Each row may bring a label and an id.
        self._most_values = MAX_CELLS + 4 * max(limits.max_batch_rows, Limits.max_batch_rows)
        self._data = data.removeprefix(b"\xef\xbb\xbf")
        self._cuts = [_Cut(0, b"")]
        self._measure(piece_bytes)

    @property
    def growth(self) -> int:
        return ITEM_BYTES * (self.values + self._containers)

    def parse(self) -> Any:
        whole: Any = None
        ends = [*self._cuts[1:], _Cut(len(self._data), b"")]
        for start, end in zip(self._cuts, ends, strict=True):
            piece = self._parse_piece(start, end)
            whole = _join(whole, piece, len(start.open_brackets)) if start.at else piece
        return whole

    def _measure(self, piece_bytes: int) -> None:
        start, brackets, in_string, in_escape = 0, b"", False, False
        while window := self._data[start : start + piece_bytes]:
            stop_if_abandoned()
            if in_escape or b"\\" in window:
                window = _without_escapes(b"\\" * in_escape + window)[in_escape:]
            is_last = start + len(window) == len(self._data)
            if (comma := -1 if is_last else _last_comma(window, in_string)) > 0:
                window = window[:comma]
            runs = (b'"' * in_string + window.translate(None, _UNMARKED)).split(b'"')
            brackets = self._count(b"".join(runs[::2]), brackets)
            start += len(window)
            in_string, in_escape = len(runs) % 2 == 0, window.endswith(b"\\")
            if comma > 0 and brackets:
                self._cuts.append(_Cut(start, brackets))

    def _count(self, marks: bytes, brackets: bytes) -> bytes:
        """From the commas and brackets outside strings. Returns the brackets that are left open."""
        self.values += marks.count(b",")
        self._containers += marks.count(b"[") + marks.count(b"{")
        if self.values > self._most_values or self._containers > MAX_CONTAINERS:
            raise LimitExceeded(
                f"the body has too many values; the limit is {MAX_CELLS}, "
                f"in {MAX_CONTAINERS} lists and objects"
            )
        brackets += marks.replace(b",", b"")
        depths = np.frombuffer(brackets.translate(_STEPS), np.int8).cumsum()
        if (deepest := depths.max(initial=0)) > MAX_DEPTH:
            raise InvalidInput(f"the body is nested more than {MAX_DEPTH} deep")
        for _ in range(deepest):
            brackets = brackets.replace(b"[]", b"").replace(b"{}", b"")
        if brackets.strip(b"[{"):
            raise InvalidInput("the body is not valid JSON: its brackets or quotes do not pair up")
        return brackets

    def _parse_piece(self, start: _Cut, end: _Cut) -> Any:
        stop_if_abandoned()
        # A zero stands for the value before the comma.
        opening = start.open_brackets.replace(b"{", f'{{"{_CONTINUED}":'.encode())
        closing = end.open_brackets[::-1].translate(_CLOSERS)
        text = b"".join((opening and opening + b"0", self._data[start.at : end.at], closing))
        try:
            return jiter.from_json(text, catch_duplicate_keys=True)
        except ValueError as error:
            cause = str(error)
            if start.at:
                cause = f"{cause.rpartition(' at line ')[0]} after byte {start.at}"
            raise InvalidInput(f"the body is not valid JSON: {cause}") from None


def _without_escapes(window: bytes) -> bytes:
    """Of the same length. Each quote that is left begins or ends a string."""
    return window.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")


def _last_comma(window: bytes, in_string: bool) -> int:
    """Outside strings, or -1. In valid JSON, only nested keys follow one another with none."""
    end = len(window)
    for _ in range(MAX_DEPTH + 2):
        comma = window.rfind(b",", 0, end)
        if comma < 0 or window.count(b'"', 0, comma) % 2 == in_string:
            return comma
        end = max(window.rfind(b'"', 0, comma), 0)
    return -1


def _join(whole: Any, piece: Any, depth: int) -> Any:
    """The piece's first value continues the whole's last, to that depth."""
    if not whole:
        raise InvalidInput("the body is not valid JSON: a comma follows an opening bracket")
    if isinstance(whole, list):
        last, continued = whole[-1], piece.pop(0)
        whole.extend(piece)
    else:
        last, continued = next(reversed(whole.values())), piece.pop(_CONTINUED)
        if (twice := next((key for key in piece if key in whole), None)) is not None:
            raise InvalidInput(f"the body is not valid JSON: duplicate key {twice[:80]!r}")
        whole.update(piece)
        if len(whole) > MAX_KEYS:
            raise LimitExceeded(f"an object of the body is past the limit of {MAX_KEYS} keys")
    if depth > 1:
        _join(last, continued, depth - 1)
    return whole
