"""Turns at uploading, which bound the memory of the requests that are still arriving.

gRPC tells a message's size only once all of it is in memory. But until a message is read, flow
control holds back all but its first few megabytes. So only a few are read at a time.
"""

import asyncio
from collections.abc import Hashable
from contextlib import ExitStack
from typing import Any

from sedem_stream.runtime.limits import MIB

TURNS = 2
# A slow sender goes on after this, but no longer keeps the others waiting.
TURN_SECONDS = 0.5
# A sender whose latest messages were this many, and this light, needs no turn.
TRUSTED_AFTER = 3
LIGHT_BYTES = 8 * MIB
REMEMBERED_SENDERS = 10_000


class Uploads:
    """A record of the senders of light messages, and the turns that all others take."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(TURNS)
        self._light_in_a_row: dict[Hashable, int] = {}

    async def read(self, sender: Hashable, context: Any) -> Any:
        """Read a call's message from gRPC's context, in turn unless its sender is trusted."""
        if self._light_in_a_row.get(sender, 0) >= TRUSTED_AFTER:
            data = await context.read()
        else:
            await self._turns.acquire()
            with ExitStack() as turn:
                turn.callback(self._turns.release)
                timer = asyncio.get_running_loop().call_later(TURN_SECONDS, turn.close)
                turn.callback(timer.cancel)
                data = await context.read()
        self._note(sender, is_light=isinstance(data, bytes) and len(data) <= LIGHT_BYTES)
        return data

    def _note(self, sender: Hashable, *, is_light: bool) -> None:
        # The sender moves to the end, so the first is the one that has been silent for longest.
        record = self._light_in_a_row
        earlier = record.pop(sender, 0)
        if is_light:
            record[sender] = earlier + 1
        if len(record) > REMEMBERED_SENDERS:
            del record[next(iter(record))]
