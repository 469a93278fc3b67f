"""Parsing a JSON body in pieces, once it is known what that will cost.

A parser holds the interpreter lock until it is done, and turns the 3 bytes of `[],` into 64. So a
body is first measured, and then parsed in pieces. JSON can be cut at any comma outside a string:
close the brackets that are open there, and open them again at the start of the next piece.

    {"a": [1, 2, 3]}    becomes    {"a": [1, 2]}    and    {"<continued>": [0, 3]}

The 0 stands for the value before the comma, and is dropped when the two results are joined.
"""

import codecs
import secrets
from dataclasses import dataclass
from typing import Any

import jiter
import numpy as np

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.limits import MAX_CELLS, Limits
from sedem_stream.service.wire import ITEM_BYTES

# A piece of this size takes at worst a few milliseconds to parse.
PIECE_BYTES = 1 << 18
# The deepest valid request, a batch of images, is nested five deep.
MAX_DEPTH = 16
# The garbage collector visits each list and object, and every thread waits meanwhile.
MAX_CONTAINERS = 1 << 20
# This is far more than a row has columns, and more than one piece can hold.
MAX_KEYS = 1 << 18

_ALL_BUT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))
# As int8, an opening bracket becomes +1 and a closing one -1.
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_CLOSING_BRACKETS = bytes.maketrans(b"[{", b"]}")
# The key under which a piece continues a value. It is random, so that no request has it.
_CONTINUED_KEY = secrets.token_hex(8)


@dataclass(frozen=True)
class _Cut:
    """A comma at which the body is cut, with the brackets that are open there."""

    offset: int
    open_brackets: bytes


class JsonBody:
    """A JSON body that is measured when it is made, in little memory, and parsed later."""

    def __init__(self, data: bytes, limits: Limits, piece_bytes: int = PIECE_BYTES) -> None:
        self.value_count = 0
        self._container_count = 0
        # Each row may bring a label and an id.
        self._max_values = MAX_CELLS + 4 * max(limits.max_batch_rows, Limits.max_batch_rows)
        self._data = data.removeprefix(codecs.BOM_UTF8)
        self._cuts = [_Cut(0, b"")]
        self._measure(piece_bytes)

    @property
    def growth(self) -> int:
        """The bytes of memory that parsing will add."""
        return ITEM_BYTES * (self.value_count + self._container_count)

    def parse(self) -> Any:
        whole: Any = None
        ends = [*self._cuts[1:], _Cut(len(self._data), b"")]
        for start, end in zip(self._cuts, ends, strict=True):
            piece = self._parse_piece(start, end)
            whole = _join(whole, piece, len(start.open_brackets)) if start.offset else piece
        return whole

    def _measure(self, piece_bytes: int) -> None:
        """Count the values and choose the cuts, looking at one window of bytes at a time."""
        start = 0
        open_brackets = b""
        in_string = False
        in_escape = False
        while window := self._data[start : start + piece_bytes]:
            stop_if_abandoned()
            window = _without_escapes(window, in_escape)
            is_last = start + len(window) == len(self._data)
            comma = -1 if is_last else _last_comma(window, in_string)
            if comma > 0:
                window = window[:comma]

            punctuation = window.translate(None, _ALL_BUT_PUNCTUATION)
            if in_string:
                punctuation = b'"' + punctuation
            # The runs between quotes are alternately outside and inside strings.
            runs = punctuation.split(b'"')
            open_brackets = self._count(b"".join(runs[::2]), open_brackets)
            in_string = len(runs) % 2 == 0
            in_escape = window.endswith(b"\\")

            start += len(window)
            if comma > 0 and open_brackets:
                self._cuts.append(_Cut(start, open_brackets))

    def _count(self, punctuation: bytes, brackets: bytes) -> bytes:
        """Count a window's values, from its commas and brackets outside strings.

        Given the brackets that were open before the window, return those that are open after it.
        """
        self.value_count += punctuation.count(b",")
        self._container_count += punctuation.count(b"[") + punctuation.count(b"{")
        if self.value_count > self._max_values or self._container_count > MAX_CONTAINERS:
            raise LimitExceeded(
                f"the body has too many values; the limit is {MAX_CELLS}, "
                f"in {MAX_CONTAINERS} lists and objects"
            )
        brackets += punctuation.replace(b",", b"")
        depths = np.frombuffer(brackets.translate(_DEPTH_CHANGES), np.int8).cumsum()
        deepest = depths.max(initial=0)
        if deepest > MAX_DEPTH:
            raise InvalidInput(f"the body is nested more than {MAX_DEPTH} deep")
        for _ in range(deepest):
            brackets = brackets.replace(b"[]", b"").replace(b"{}", b"")
        if brackets.strip(b"[{"):
            raise InvalidInput("the body is not valid JSON: its brackets or quotes do not pair up")
        return brackets

    def _parse_piece(self, start: _Cut, end: _Cut) -> Any:
        stop_if_abandoned()
        opening = start.open_brackets.replace(b"{", f'{{"{_CONTINUED_KEY}":'.encode())
        if opening:
            opening += b"0"
        closing = end.open_brackets[::-1].translate(_CLOSING_BRACKETS)
        text = b"".join((opening, self._data[start.offset : end.offset], closing))
        try:
            return jiter.from_json(text, catch_duplicate_keys=True)
        except ValueError as error:
            cause = str(error)
            if start.offset:
                cause = f"{cause.rpartition(' at line ')[0]} after byte {start.offset}"
            raise InvalidInput(f"the body is not valid JSON: {cause}") from None


def _without_escapes(window: bytes, in_escape: bool) -> bytes:
    """Blank out escaped quotes and backslashes, so that each quote left begins or ends a string.

    `in_escape` says that the previous window ended in the middle of an escape.
    """
    if in_escape:
        return _without_escapes(b"\\" + window, in_escape=False)[1:]
    if b"\\" not in window:
        return window
    return window.replace(b"\\\\", b"  ").replace(b'\\"', b"  ")


def _last_comma(window: bytes, in_string: bool) -> int:
    """Return the index of the last comma outside a string, or -1 if there is none.

    The search gives up after a few strings. In valid JSON, only the keys of nested objects follow
    one another with no comma between them.
    """
    end = len(window)
    for _ in range(MAX_DEPTH + 2):
        comma = window.rfind(b",", 0, end)
        if comma < 0 or window.count(b'"', 0, comma) % 2 == in_string:
            return comma
        end = max(window.rfind(b'"', 0, comma), 0)
    return -1


def _join(whole: Any, piece: Any, depth: int) -> Any:
    """Append a parsed piece. Its first value continues the whole's last, `depth` levels down."""
    if not whole:
        raise InvalidInput("the body is not valid JSON: a comma follows an opening bracket")
    if isinstance(whole, list):
        last = whole[-1]
        continued = piece.pop(0)
        whole.extend(piece)
    else:
        last = next(reversed(whole.values()))
        continued = piece.pop(_CONTINUED_KEY)
        for key in piece:
            if key in whole:
                raise InvalidInput(f"the body is not valid JSON: duplicate key {key[:80]!r}")
        whole.update(piece)
        if len(whole) > MAX_KEYS:
            raise LimitExceeded(f"an object of the body is past the limit of {MAX_KEYS} keys")
    if depth > 1:
        _join(last, continued, depth - 1)
    return whole
