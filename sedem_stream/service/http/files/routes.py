"""The routes that take files. A long job replies with a line of JSON for each batch."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from functools import partial

from starlette.responses import StreamingResponse

from sedem_stream.errors import NotFound
from sedem_stream.runtime.concurrency.threads import UPLOADS, KeyedLocks
from sedem_stream.runtime.core import MANY_OBJECTS
from sedem_stream.runtime.requests import check_source
from sedem_stream.service.gate import report
from sedem_stream.service.http.call import Call
from sedem_stream.service.http.files.core_model import CoreModel
from sedem_stream.service.http.files.jobs import LearnJob, PredictJob, UploadJob
from sedem_stream.service.http.files.reading import UploadReader
from sedem_stream.service.http.routing import JSON_LINES, MODEL, Body, Rights, Routes
from sedem_stream.service.http.shapes.base import Shape
from sedem_stream.service.http.shapes.files import (
    FilesForm,
    LearnForm,
    PredictForm,
    PreviewForm,
    ProgressLine,
    TablePreview,
)
from sedem_stream.service.http.shapes.results import Error

ROUTES = Routes()
route = partial(ROUTES.add, body=Body.FORM)
# A model's uploads of one kind run one at a time, so that they cannot take every thread.
_turns = KeyedLocks(UPLOADS)


@route(f"POST {MODEL}/files/preview", "PreviewFile", PreviewForm, TablePreview, Rights.READ)
async def preview(call: Call, request: PreviewForm) -> bytes:
    """Say how a table's columns would be read, by its first 10,000 rows. Nothing is changed."""
    reader = await _reader(call, request, request.purpose)
    reply = await call.core.convert(call.model, "preview", MANY_OBJECTS, reader.preview)
    return _encode_line(reply)


@route(f"POST {MODEL}/files/learn", "LearnFile", LearnForm, ProgressLine)
async def learn(call: Call, request: LearnForm) -> StreamingResponse:
    """Learn what is new in a table or in photos, as `sedem learn` does, whole or not at all."""
    check_source(request.source)
    call.require_writer()
    reader = await _reader(call, request, "learn")
    job = LearnJob(CoreModel(call), reader, source_name=request.source, again=request.again)
    return await _stream_progress(call, job)


@route(f"POST {MODEL}/files/predict", "PredictFile", PredictForm, ProgressLine, Rights.READ)
async def predict(call: Call, request: PredictForm) -> StreamingResponse:
    """Answer each row of a table, or each photo. Joined, the lines' `csv` fields make one file."""
    if request.keep:
        call.require_token(write=True)
    await call.core.schema(call.model)  # This refuses a model that has nothing to answer with.
    reader = await _reader(call, request, "predict")
    return await _stream_progress(call, PredictJob(CoreModel(call), reader, keep=request.keep))


async def _reader(call: Call, request: FilesForm, purpose: str) -> UploadReader:
    call.core.limits.require_rows(len(request.files))
    status = None
    # The model need not exist, since its first file creates it.
    with suppress(NotFound):
        status = await call.core.status(call.model)
    return UploadReader(request, purpose, status, call.core.limits)


async def _stream_progress(call: Call, job: UploadJob) -> StreamingResponse:
    """Reply with a job's lines of progress.

    A refusal before the first line gets its own status code. A later one becomes the last line.
    """
    call.resources.enter_context(call.gate.opened("transfers"))
    lines = await call.resources.enter_async_context(aclosing(run_job(call, job)))
    first_line = await anext(lines)

    async def body() -> AsyncIterator[bytes]:
        yield _encode_line(first_line)
        try:
            async for line in lines:
                yield _encode_line(line)
        except Exception as error:
            code, details = report(call.route.method, error)
            yield _encode_line(Error(error=details, code=code.name))

    return StreamingResponse(body(), media_type=JSON_LINES)


async def run_job(call: Call, job: UploadJob) -> AsyncGenerator[ProgressLine]:
    """Run a job on a thread, round by round, and yield its lines as they come.

    A round starts only when the last one's lines have been sent. So a slow reader holds no thread,
    and keeps no other upload of the model waiting. Closing the generator interrupts the job.
    """
    loop = asyncio.get_running_loop()
    unsent = asyncio.Queue[ProgressLine | None]()
    turn = (call.model, call.route.method)

    def send(line: ProgressLine) -> None:
        loop.call_soon_threadsafe(unsent.put_nowait, line)

    is_finished = False
    while not is_finished:
        running = asyncio.create_task(_turns.run(turn, partial(job.run_round, send)))
        running.add_done_callback(lambda _: unsent.put_nowait(None))
        try:
            while line := await unsent.get():
                call.caller.require()  # The token may have been revoked meanwhile.
                yield line
            is_finished = await running
        finally:
            running.cancel()
            await asyncio.wait([running])


def _encode_line(reply: Shape) -> bytes:
    """Encode in ASCII, since a file of JSON Lines may bring text that UTF-8 cannot encode."""
    return json.dumps(reply.model_dump()).encode() + b"\n"
