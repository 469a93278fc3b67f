"""Bearer tokens and their rights. No message here ever quotes a token."""

import hashlib
import hmac
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.service.errors import Forbidden, Unauthenticated

_LINE = re.compile(r"(?P<token>[!-~]+?)(?P<read_only>[\s,;:=]+read[-_ ]?only)?", re.IGNORECASE)


def read_token_file(path: Path) -> dict[str, bool]:
    """Whether each token may write. A line is `TOKEN`, `TOKEN read-only` or a `#` comment."""
    tokens: dict[str, bool] = {}
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        if not (line := re.sub(r"(^|\s)#.*", "", line).strip()):
            continue
        if not (match := _LINE.fullmatch(line)):
            raise InvalidInput(
                f"line {number} of {path} must be a token of printable ASCII with no spaces, "
                "optionally followed by 'read-only'"
            )
        tokens[match["token"]] = tokens.get(match["token"], True) and not match["read_only"]
    if not tokens:
        raise InvalidInput(f"{path} holds no token")
    return tokens


class Tokens:
    """With none, every caller has full rights."""

    def __init__(self, may_write: dict[str, bool]) -> None:
        self._rights = [(_digest(token), rights) for token, rights in may_write.items()]

    def __bool__(self) -> bool:
        return bool(self._rights)

    def require(self, metadata: Iterable[Any] | None, *, write: bool) -> None:
        if not self._rights:
            return
        header = next((value for key, value in metadata or () if key == "authorization"), "")
        scheme, _, token = header.partition(" ")
        if scheme.lower() != "bearer":
            raise Unauthenticated("this daemon needs a token: send 'authorization: Bearer TOKEN'")
        # Digests have one length, and all are compared, so timing tells nothing about any token.
        given = _digest(token.strip())
        matches = [rights for known, rights in self._rights if hmac.compare_digest(given, known)]
        if not matches:
            raise Unauthenticated("the token is not one of this daemon's")
        if write and not matches[0]:
            raise Forbidden("the token is read-only, and this call needs full rights")


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
