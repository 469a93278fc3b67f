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
# These say nothing about the file, so the tokens stay as they are.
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
"""By the digest of each token."""


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def read_token_file(path: Path) -> dict[str, Grant]:
    """Return each token's grant. A line is `TOKEN [read-only] [models=NAME,…]` or a `#` comment."""
    return _strictly(path, path.read_bytes())


class TokenFile:
    """It must be understood at first. Later, a faulty file takes rights away and gives none."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        content = path.read_bytes()
        self.grants = _by_digest(_strictly(path, content))
        # Digests, so that no token stays in memory.
        self._applied = self._seen = hashlib.sha256(content).digest()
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
        earlier, self._seen = self._seen, hashlib.sha256(content).digest()
        if self._seen == earlier != self._applied:
            self._apply(content)
        return self.grants

    def _apply(self, content: bytes) -> None:
        tokens, fault = _parse(self._path, content)
        grants = _by_digest(tokens)
        if fault:
            grants = dict(grants.items() & self.grants.items())
            log.error("token file refused", cause=fault, tokens_kept=len(grants))
        else:
            log.info("tokens read", tokens=len(grants))
        self._applied, self.grants = self._seen, grants


def _by_digest(tokens: dict[str, Grant]) -> Grants:
    return {digest_of(token): grant for token, grant in tokens.items()}


def _strictly(path: Path, content: bytes) -> dict[str, Grant]:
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
        if not (parsed := _parse_line(line)):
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
    if not (match := _LINE.fullmatch(line)):
        return None
    models = tuple(match["models"].split(",")) if match["models"] else None
    if any(_STRAY_LIMIT.search(word) for word in (match["token"], *(models or ()))):
        return None
    return match["token"], Grant(not (match["before"] or match["after"]), models)
