"""Who is calling, and whether they may. No message here ever quotes a token."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Protocol

from sedem_client.results import ModelInfo
from sedem_stream.errors import Refusal
from sedem_stream.service.errors import Forbidden, Unauthenticated
from sedem_stream.service.token_file import Grant, Grants, digest_of

# A change takes two polls, and so counts within a second.
POLL_SECONDS = 0.25

_EVERYTHING = Grant()


class GrantSource(Protocol):
    """Where the tokens come from, such as a `TokenFile`."""

    @property
    def grants(self) -> Grants:
        """Return the grants as of the latest poll."""

    def poll(self) -> Grants:
        """Look for a change. It may block."""


class Tokens:
    """The daemon's tokens. With no source it is false, and every caller has full rights."""

    def __init__(self, source: GrantSource | None = None) -> None:
        self._source = source
        self._grants = source.grants if source else {}
        self.on_change: set[Callable[[], None]] = set()
        self.were_any_limited = _are_any_limited(self._grants)
        """This never turns false, since revoking a token must not show its holder more metrics."""

    def __bool__(self) -> bool:
        return self._source is not None

    def require(self, metadata: Iterable[Any] | None, *, write: bool) -> "Caller":
        """Return the caller who sent these headers, or refuse them."""
        caller = Caller(self, _digest_in(metadata) if self else "")
        caller.require(write=write)
        return caller

    def grant_of(self, digest: str) -> Grant:
        if self._source is None:
            return _EVERYTHING
        # The time that it takes to look a digest up tells nothing about any token.
        if grant := self._grants.get(digest):
            return grant
        raise Unauthenticated("the token is not one of this daemon's")

    async def refresh(self) -> None:
        """Poll the source. If it has changed, check the open streams again."""
        if self._source is None:
            return
        grants = await asyncio.to_thread(self._source.poll)
        if grants is not self._grants:
            self.were_any_limited |= _are_any_limited(grants)
            self._grants = grants
            for check in list(self.on_change):
                check()

    async def follow(self) -> None:
        """Keep up with the source, until this is cancelled."""
        while self._source:
            await asyncio.sleep(POLL_SECONDS)
            await self.refresh()


class Caller:
    """One call's token. It remembers what the call has needed, since the token may change."""

    def __init__(self, tokens: Tokens, digest: str) -> None:
        self._tokens = tokens
        self._digest = digest
        self._writes = False
        self._model: str | None = None

    @property
    def grant(self) -> Grant:
        return self._tokens.grant_of(self._digest)

    def require(self, *, write: bool = False, model: str | None = None) -> None:
        """Refuse the call unless the token now allows this, and what the call was already doing."""
        self._writes |= write
        if model is not None:
            self._model = model
        grant = self.grant
        if self._writes and not grant.may_write:
            raise Forbidden("the token is read-only, and this call needs full rights")
        # The answer is the same whether or not there is such a model.
        if self._model is not None and not grant.covers(self._model):
            raise Forbidden(f"the token does not cover a model named {self._model[:80]!r}")

    def require_every_model(self) -> None:
        if self.grant.models is not None:
            raise Forbidden("the token is limited to some models, and this call is about all")

    def may_see(self, model: str) -> bool:
        return self.grant.covers(model)

    def redacted(self, models: list[ModelInfo]) -> list[ModelInfo]:
        """Hide snapshots' versions from a limited token.

        They are numbered over all models, so their gaps would give the other models away.
        """
        if self.grant.models is None:
            return models
        return [replace(each, snapshot_version=None) for each in models]

    @asynccontextmanager
    async def while_allowed(self) -> AsyncIterator[None]:
        """End the block with a refusal as soon as the token no longer allows it, even if idle."""
        refusals: list[Refusal] = []

        def check() -> None:
            try:
                self.require()
            except Refusal as refusal:
                refusals.append(refusal)
                self._tokens.on_change.discard(check)
                deadline.reschedule(0)  # This cancels the block.

        try:
            async with asyncio.timeout(None) as deadline:
                self._tokens.on_change.add(check)
                yield
        except TimeoutError:
            if not refusals:
                raise
            raise refusals.pop() from None
        finally:
            self._tokens.on_change.discard(check)


def _are_any_limited(grants: Grants) -> bool:
    return any(grant.models is not None for grant in grants.values())


def _digest_in(metadata: Iterable[Any] | None) -> str:
    header = next((value for key, value in metadata or () if key == "authorization"), "")
    scheme, _, token = header.partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated("this daemon needs a token: send 'authorization: Bearer TOKEN'")
    return digest_of(token.strip())
