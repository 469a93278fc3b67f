"""The memory that calls in progress may take, over all models."""

import asyncio
from collections import Counter
from collections.abc import Hashable
from contextlib import AbstractContextManager, ExitStack

from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.threads import Turns


class Budget:
    """One owner holds up to `share` bytes, or one larger amount, and so cannot take them all.

    Larger amounts leave a share of the `total` free, so that they never keep smaller ones waiting.
    """

    def __init__(self, total: int, share: int) -> None:
        self._total, self._share = total, share
        self._held: Counter[Hashable] = Counter()
        self._turns = Turns()
        self._freed = asyncio.Event()

    async def take(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        """Wait for room. Leaving the result's block gives it back."""
        async with self._turns[owner]:
            while not self._fits(owner, size):
                self._freed.clear()
                await self._freed.wait()
            return self._hold(owner, size)

    def take_now(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        if not self._fits(owner, size):
            raise Unavailable("too many large requests are waiting; try again")
        return self._hold(owner, size)

    def has_room(self, owner: Hashable, size: int) -> bool:
        """Whether `take` would return at once."""
        return not self._turns[owner].locked() and self._fits(owner, size)

    def _fits(self, owner: Hashable, size: int) -> bool:
        if self._held[owner] and self._held[owner] + size > self._share:
            return False
        # Smaller amounts may come for ever, so a large one waits only while another is held.
        if size > self._share and max(self._held.values(), default=0) <= self._share:
            return True
        return self._held.total() + size <= self._total - (self._share if size > self._share else 0)

    def _hold(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        size = min(size, self._total - self._share)
        self._held[owner] += size
        (held := ExitStack()).callback(self._free, owner, size)
        return held

    def _free(self, owner: Hashable, size: int) -> None:
        self._held -= Counter({owner: size})
        self._freed.set()
