"""The routes that take files. A long job replies with a line of JSON for each step."""

import asyncio
import json
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from starlette.responses import StreamingResponse

from sedem_stream.errors import LimitExceeded, NotFound
from sedem_stream.runtime.core import MANY_OBJECTS
from sedem_stream.runtime.requests import check_source
from sedem_stream.runtime.threads import UPLOADS, Turns
from sedem_stream.service.gate import report
from sedem_stream.service.http import shapes
from sedem_stream.service.http.api import MODEL
from sedem_stream.service.http.call import SILENCE_SECONDS, Call
from sedem_stream.service.http.files import jobs
from sedem_stream.service.http.files.core_model import CoreModel
from sedem_stream.service.http.files.reading import Reader
from sedem_stream.service.http.route import JSON_LINES, Body, Rights, Routes

ROUTES = Routes()
FILES, READ = f"POST {MODEL}/files", Rights.READ
route = partial(ROUTES.add, body=Body.FORM)
# A model's uploads of one kind run one at a time, so that they cannot take every thread.
_turns = Turns(UPLOADS)
# Answers can be far larger than their file, so a job waits once so many batches of them are unsent.
# That is a quarter of a million rows, so most jobs give their thread back however slow the reader.
MOST_UNSENT = 1024


@route(f"{FILES}/preview", "PreviewFile", shapes.PreviewFiles, shapes.Preview, READ)
async def preview(call: Call, request: shapes.PreviewFiles) -> bytes:
    """Say how a table's columns would be read, by its first 10,000 rows. Nothing is changed."""
    reader = await _reader(call, request, request.purpose)
    return _line(await call.core.convert(call.model, "preview", MANY_OBJECTS, reader.preview))


@route(f"{FILES}/learn", "LearnFile", shapes.LearnFiles, shapes.Progress)
async def learn(call: Call, request: shapes.LearnFiles) -> StreamingResponse:
    """Learn a table or photos as `sedem learn` does: whole or not at all, and only what is new."""
    check_source(request.source)
    call.require_writer()
    reader = await _reader(call, request, "learn")
    job = partial(jobs.learn, CoreModel(call), reader, name=request.source, again=request.again)
    return await _in_steps(call, job)


@route(f"{FILES}/predict", "PredictFile", shapes.PredictFiles, shapes.Progress, READ)
async def predict(call: Call, request: shapes.PredictFiles) -> StreamingResponse:
    """Answer each row of a table, or each photo. The lines' `csv` make one file."""
    if request.keep:
        call.require_token(write=True)
    await call.core.schema(call.model)  # Refuses a model that has nothing to answer with.
    reader = await _reader(call, request, "predict")
    return await _in_steps(call, partial(jobs.predict, CoreModel(call), reader, keep=request.keep))


async def _reader(call: Call, request: shapes.Reading, purpose: str) -> Reader:
    call.core.limits.require_rows(len(request.files))
    status = None
    # As with `learn`, a first file creates its model.
    with suppress(NotFound):
        status = await call.core.status(call.model)
    return Reader(request, purpose, status, call.core.limits)


async def _in_steps(call: Call, job: Callable[[jobs.Report], None]) -> StreamingResponse:
    """A refusal before the first step has its status code. A later one is the last line."""
    call.held.enter_context(call.gate.opened("transfers"))
    steps = await call.held.enter_async_context(aclosing(_steps(call, job)))
    first = await anext(steps)

    async def lines() -> AsyncIterator[bytes]:
        yield _line(first)
        try:
            async for step in steps:
                yield _line(step)
        except Exception as error:
            code, details = report(call.route.method, error)
            yield _line(shapes.Error(error=details, code=code.name))

    return StreamingResponse(lines(), media_type=JSON_LINES)


async def _steps(call: Call, job: Callable[[jobs.Report], None]) -> AsyncGenerator[shapes.Progress]:
    """Run a job on a thread. Closing this tells the job that its caller has left."""
    loop, steps = asyncio.get_running_loop(), asyncio.Queue[shapes.Progress | None]()
    room = threading.Semaphore(MOST_UNSENT)

    def add(step: shapes.Progress) -> None:
        if step.csv and not room.acquire(timeout=SILENCE_SECONDS):
            raise LimitExceeded(f"the reply was not read for {SILENCE_SECONDS:.0f} seconds")
        loop.call_soon_threadsafe(steps.put_nowait, step)

    running = asyncio.create_task(_turns.run((call.model, call.route.method), partial(job, add)))
    running.add_done_callback(lambda _: steps.put_nowait(None))
    try:
        while step := await steps.get():
            call.caller.require()  # The token may have been revoked meanwhile.
            yield step
            if step.csv:
                room.release()
        await running
    finally:
        running.cancel()
        room.release(MOST_UNSENT)
        await asyncio.wait([running])


def _line(reply: shapes.Shape) -> bytes:
    """In ASCII, since JSON Lines may bring text that UTF-8 cannot encode."""
    fields: dict[str, Any] = reply.model_dump()
    return json.dumps(fields).encode() + b"\n"
