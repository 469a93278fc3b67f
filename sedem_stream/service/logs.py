"""The daemon's log: one line an event, on standard error, with callers' text quoted."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logging(*, as_json: bool) -> None:
    render: list[Processor] = [
        structlog.processors.JSONRenderer()
        if as_json
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(),
            repr_native_str=True,
            sort_keys=False,
            pad_event_to=0,
            exception_formatter=structlog.dev.plain_traceback,
        )
    ]
    if as_json:
        render.insert(0, structlog.processors.format_exc_info)
    stamps: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    # Through `logging`, libraries' lines get the same form, and a full disk raises nothing.
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    handler.setFormatter(
        formatter(processors=[formatter.remove_processors_meta, *render], foreign_pre_chain=stamps)
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sedem_stream").setLevel(logging.INFO)
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
