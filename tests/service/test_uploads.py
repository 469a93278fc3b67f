import asyncio

from sedem_stream.service import upload_turns


class Sending:
    """A call whose message arrives when it is told to."""

    def __init__(self, turns, sender, data=None):
        self.message, self.is_read = asyncio.Future(), False
        if data is not None:
            self.message.set_result(data)
        self.task = asyncio.create_task(turns.read(sender, self))

    async def read(self):
        self.is_read = True
        return await self.message


def test_strangers_take_turns_and_a_sender_of_small_requests_needs_none(monkeypatch):
    async def scenario():
        turns = upload_turns.Uploads()
        for _ in range(upload_turns.TRUSTED_AFTER):
            await Sending(turns, "regular", b"small").task
        calls = [Sending(turns, number) for number in range(4)]
        assert await Sending(turns, "regular", b"small").task == b"small"
        assert [call.is_read for call in calls] == [True, True, False, False]

        await Sending(turns, "regular", bytes(upload_turns.LIGHT_BYTES + 1)).task
        calls.append(Sending(turns, "regular"))
        calls[0].message.set_result(b"")
        calls[1].task.cancel()
        await asyncio.sleep(0.01)
        assert [call.is_read for call in calls] == [True] * 4 + [False]

    monkeypatch.setattr(upload_turns, "TURN_SECONDS", 3600)
    asyncio.run(scenario())


def test_stalled_senders_lose_their_turns(monkeypatch):
    async def scenario():
        turns = upload_turns.Uploads()
        stalled = [Sending(turns, number) for number in range(4)]
        assert await asyncio.wait_for(Sending(turns, "last", b"small").task, 60) == b"small"
        stalled[0].message.set_result(b"late")
        assert await stalled[0].task == b"late"

    monkeypatch.setattr(upload_turns, "TURN_SECONDS", 0.01)
    asyncio.run(scenario())
