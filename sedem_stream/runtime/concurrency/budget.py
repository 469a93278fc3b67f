"""The memory that calls in progress may take, over all models."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import AbstractContextManager, ExitStack

from sedem_stream.runtime.concurrency.threads import KeyedLocks
from sedem_stream.runtime.errors import Unavailable


class Budget:
    """A number of bytes that owners, such as models, take from and give back.

    One owner holds up to `share` bytes, or a single larger amount, and so cannot take them all.
    Large amounts leave one share of the `total` free, so that they never keep small ones waiting.
    """

    def __init__(self, total: int, share: int) -> None:
        self._total = total
        self._share = share
        self._held: Counter[Hashable] = Counter()
        self._turns = KeyedLocks()
        self._freed = asyncio.Event()

    async def take(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        """Wait for room, and take it. Leaving the result's `with` block gives it back."""
        async with self._turns[owner]:
            while not self._fits(owner, size):
                self._freed.clear()
                await self._freed.wait()
            return self._hold(owner, size)

    def take_now(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        """Take room as `take` does, but refuse the call in place of waiting."""
        if not self._fits(owner, size):
            raise Unavailable("too many large requests are waiting; try again")
        return self._hold(owner, size)

    def has_room(self, owner: Hashable, size: int) -> bool:
        """Say whether `take` would return at once."""
        return not self._turns[owner].locked() and self._fits(owner, size)

    def _fits(self, owner: Hashable, size: int) -> bool:
        held = self._held[owner]
        if held and held + size > self._share:
            return False
        if size <= self._share:
            return self._held.total() + size <= self._total
        # Small amounts may come for ever, so a large one waits only while another is held.
        is_another_large = max(self._held.values(), default=0) > self._share
        return not is_another_large or self._held.total() + size <= self._total - self._share

    def _hold(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        size = min(size, self._total - self._share)
        self._held[owner] += size
        held = ExitStack()
        held.callback(self._free, owner, size)
        return held

    def _free(self, owner: Hashable, size: int) -> None:
        # Subtracting a counter also drops the owners that hold nothing.
        self._held -= Counter({owner: size})
        self._freed.set()
