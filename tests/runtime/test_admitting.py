"""Turns at loading models."""

import asyncio

import pytest

from sedem_stream.runtime.hosting.residency import LOADS_AT_ONCE, Residency
from sedem_stream.runtime.limits import Limits


@pytest.mark.parametrize("error", [asyncio.CancelledError, GeneratorExit, OSError])
def test_a_load_that_is_cut_short_gives_its_turn_back_and_leaves_no_task(error):
    async def scenario():
        residency = Residency(Limits())
        for _ in range(LOADS_AT_ONCE + 1):
            with pytest.raises(error):
                async with asyncio.timeout(60), residency.admitting():
                    raise error
            assert asyncio.all_tasks() == {asyncio.current_task()}

    asyncio.run(scenario())
