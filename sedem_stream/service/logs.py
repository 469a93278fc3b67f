"""The daemon's log: one line an event, on standard error, with callers' text quoted."""

import logging
import sys

import structlog
from structlog.typing import Processor


def configure_logging(*, as_json: bool) -> None:
    """Send structlog's events and the libraries' records to standard error, in one form."""
    stamps: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper("iso"),
    ]
    # Through `logging`, libraries' lines get the same form, and a full disk raises nothing.
    formatter = structlog.stdlib.ProcessorFormatter
    handler = logging.StreamHandler()
    rendering = [formatter.remove_processors_meta, *_renderers(as_json)]
    handler.setFormatter(formatter(processors=rendering, foreign_pre_chain=stamps))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sedem_stream").setLevel(logging.INFO)
    structlog.configure(
        processors=[*stamps, formatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )


def _renderers(as_json: bool) -> list[Processor]:
    if as_json:
        return [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    console = structlog.dev.ConsoleRenderer(
        colors=sys.stderr.isatty(),
        repr_native_str=True,
        sort_keys=False,
        pad_event_to=0,
        exception_formatter=structlog.dev.plain_traceback,
    )
    return [console]
