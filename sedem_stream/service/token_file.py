"""The token file: what its lines grant, and following it. No message here ever quotes a line."""

import errno
import hashlib
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import structlog

from sedem_stream.errors import InvalidInput

log = structlog.get_logger()

_READ_ONLY = r"read[-_ ]?only"
_PATTERN = r"[a-z0-9*][a-z0-9._*-]{0,63}"
_MODELS = rf"\s+models=(?P<models>{_PATTERN}(,{_PATTERN})*)"
# The two limits may come in either order.
_LINE = re.compile(
    rf"(?P<token>[!-~]+?)(?P<before>[\s,;:=]+{_READ_ONLY})?({_MODELS}(?P<after>\s+{_READ_ONLY})?)?",
    re.IGNORECASE | re.ASCII,
)
# A limit that has slipped into a token or a list of models would leave the rights too wide.
_STRAY_LIMIT = re.compile(rf"\bmodels?[=:]|^{_READ_ONLY}$", re.IGNORECASE)
# These errors say nothing about the file, so the tokens stay as they are.
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


@dataclass(frozen=True)
class Grant:
    """What one token may do."""

    may_write: bool = True
    models: tuple[str, ...] | None = None
    """Names in which `*` stands for any characters, or None for every model."""

    def covers(self, model: str) -> bool:
        return self.models is None or any(fnmatchcase(model, each) for each in self.models)


Grants = dict[str, Grant]
"""Each token's grant, by the token's digest."""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_token_file(path: Path) -> dict[str, Grant]:
    """Return each token's grant. A line is `TOKEN [read-only] [models=NAME,…]` or a `#` comment."""
    return _parse_strictly(path, path.read_bytes())


class TokenFile:
    """A token file that is read again as it changes.

    A faulty file is refused at the start. Later, a faulty file takes rights away and gives none.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        content = path.read_bytes()
        self.grants = _by_digest(_parse_strictly(path, content))
        # The file is remembered by its digest, so that no token stays in memory.
        self._seen_digest = hashlib.sha256(content).digest()
        self._applied_digest = self._seen_digest
        # A pipe can be read only once.
        self._is_followed = path.is_file()

    def poll(self) -> Grants:
        """Read the file again. A change counts once two polls agree, as it may be half written."""
        if not self._is_followed:
            return self.grants
        try:
            content = self._path.read_bytes()
        except OSError as error:
            if error.errno in _SHORTAGES:
                return self.grants
            content = b""
        digest = hashlib.sha256(content).digest()
        if digest == self._seen_digest and digest != self._applied_digest:
            self._apply(content)
            self._applied_digest = digest
        self._seen_digest = digest
        return self.grants

    def _apply(self, content: bytes) -> None:
        tokens, fault = _parse(self._path, content)
        grants = _by_digest(tokens)
        if fault:
            # Only the tokens whose grants are unchanged go on working.
            grants = dict(grants.items() & self.grants.items())
            log.error("token file refused", cause=fault, tokens_kept=len(grants))
        else:
            log.info("tokens read", tokens=len(grants))
        self.grants = grants


def _by_digest(tokens: dict[str, Grant]) -> Grants:
    return {digest_of(token): grant for token, grant in tokens.items()}


def _parse_strictly(path: Path, content: bytes) -> dict[str, Grant]:
    tokens, fault = _parse(path, content)
    if fault:
        raise InvalidInput(fault)
    return tokens


def _parse(path: Path, content: bytes) -> tuple[dict[str, Grant], str | None]:
    """Return the tokens that are understood, and the file's first fault."""
    tokens: dict[str, Grant] = {}
    faults: list[str] = []
    ambiguous: set[str] = set()
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if not line:
            continue
        parsed = _parse_line(line)
        if not parsed:
            faults.append(
                f"line {number} of {path} must be a token of printable ASCII with no spaces, "
                "optionally followed by 'read-only' and by a list such as 'models=acme-*,shared'"
            )
            continue
        token, grant = parsed
        earlier = tokens.get(token, grant)
        if earlier.models != grant.models:
            faults.append(f"line {number} of {path} repeats a token with other models")
            ambiguous.add(token)
        tokens[token] = replace(grant, may_write=grant.may_write and earlier.may_write)
    if not tokens:
        faults.append(f"{path} holds no token")
    understood = {token: grant for token, grant in tokens.items() if token not in ambiguous}
    return understood, faults[0] if faults else None


def _parse_line(line: str) -> tuple[str, Grant] | None:
    match = _LINE.fullmatch(line)
    if not match:
        return None
    models = tuple(match["models"].split(",")) if match["models"] else None
    if any(_STRAY_LIMIT.search(word) for word in (match["token"], *(models or ()))):
        return None
    is_read_only = match["before"] or match["after"]
    return match["token"], Grant(may_write=not is_read_only, models=models)
