import asyncio

import pytest

from sedem_stream.runtime.concurrency.budget import Budget
from sedem_stream.runtime.errors import Unavailable


async def is_waiting(task):
    await asyncio.sleep(0.01)
    return not task.done()


def test_an_owner_waits_for_its_own_share_and_holds_up_no_other():
    async def scenario():
        budget = Budget(total=100, share=10)
        with await budget.take("busy", 8):
            second = asyncio.create_task(budget.take("busy", 8))
            assert await is_waiting(second)
            assert not await is_waiting(asyncio.create_task(budget.take("other", 10)))
        assert not await is_waiting(second)

    asyncio.run(scenario())


def test_large_amounts_take_turns_and_leave_room_for_small_ones():
    async def scenario():
        budget = Budget(total=100, share=10)
        with await budget.take("a", 1000):
            large = asyncio.create_task(budget.take("b", 11))
            assert await is_waiting(large)
            with budget.take_now("c", 10), pytest.raises(Unavailable):
                budget.take_now("d", 1)
        assert not await is_waiting(large)

    asyncio.run(scenario())
