"""Parsing `multipart/form-data` in memory.

Starlette's own parser would leave photos in a temporary folder, and would run on the event loop.
"""

from contextlib import suppress
from typing import Any

import jiter
from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.sent_files import SentFile
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.limits import MAX_ID_LENGTH, Limits
from sedem_stream.service.http.json_body import PIECE_BYTES
from sedem_stream.service.wire import ITEM_BYTES

# Each row may bring an input, a label and an id, and the form may also have a few options.
PARTS_PER_ROW = 3
MAX_OPTION_PARTS = 16


class FormBody:
    """A form that is measured when it is made, and parsed later."""

    def __init__(self, data: bytes, boundary: bytes, limits: Limits) -> None:
        if not boundary:
            raise InvalidInput("the form's Content-Type names no boundary")
        self.value_count = data.count(b"\r\n--" + boundary)
        if self.value_count > PARTS_PER_ROW * limits.max_batch_rows + MAX_OPTION_PARTS:
            raise LimitExceeded(f"the form has more than the limit of {limits.max_batch_rows} rows")
        self.growth = ITEM_BYTES * self.value_count
        """The bytes of memory that parsing will add."""
        self._data = data
        self._boundary = boundary

    def parse(self) -> list[tuple[str, Any]]:
        """Return each part's name and value, in order. The value of a file is a `SentFile`."""
        collector = _PartCollector()
        try:
            parser = MultipartParser(
                self._boundary,
                {
                    "on_header_field": collector.add_to_header,
                    "on_header_value": collector.add_to_header,
                    "on_header_end": collector.end_header,
                    "on_part_data": collector.add_to_content,
                    "on_part_end": collector.end_part,
                    "on_end": collector.end_form,
                },
            )
            for start in range(0, len(self._data), PIECE_BYTES):
                stop_if_abandoned()
                parser.write(self._data[start : start + PIECE_BYTES])
        except UnicodeError:
            raise InvalidInput(
                f"part {len(collector.parts)} of the form is not UTF-8; send a file with a filename"
            ) from None
        except FormParserError as error:
            raise InvalidInput(f"the body is not a valid form: {error}") from None
        if not collector.is_complete:
            raise InvalidInput("the form ends before its last boundary")
        return collector.parts


class _PartCollector:
    """Builds a form's parts from the callbacks of the parser."""

    def __init__(self) -> None:
        self.parts: list[tuple[str, Any]] = []
        self.is_complete = False
        self._header = bytearray()
        """The current header's name and value, with nothing between them."""
        self._disposition: dict[bytes, bytes] = {}
        self._content = bytearray()

    def add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def end_header(self) -> None:
        wanted = b"content-disposition"
        if self._header.lower().startswith(wanted):
            _, options = parse_options_header(bytes(self._header[len(wanted) :]))
            self._disposition.update(options)
        self._header.clear()

    def add_to_content(self, data: bytes, start: int, end: int) -> None:
        self._content += data[start:end]

    def end_part(self) -> None:
        name = self._disposition.get(b"name", b"").decode()
        value: Any
        if b"filename" in self._disposition:
            filename = self._disposition[b"filename"].decode(errors="replace")
            value = SentFile(filename[:MAX_ID_LENGTH], bytes(self._content))
        elif name == "labels":
            value = _label_or_labels(self._content.decode())
        else:
            value = self._content.decode()
        self.parts.append((name, value))
        self._content.clear()
        self._disposition.clear()

    def end_form(self) -> None:
        self.is_complete = True


def _label_or_labels(text: str) -> Any:
    """Read one sample's labels. A form has only texts, so several come as a JSON list."""
    if text.startswith("["):
        with suppress(ValueError):
            return jiter.from_json(text.encode())
    return text
