"""Parsing `multipart/form-data` in memory. Starlette's parser would leave photos in a temporary
folder, and run on the event loop.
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

# Beside an input, a label and an id for each row.
OPTIONS = 16


class FormBody:
    def __init__(self, data: bytes, boundary: bytes, limits: Limits) -> None:
        if not boundary:
            raise InvalidInput("the form's Content-Type names no boundary")
        self.values = data.count(b"\r\n--" + boundary)
        if self.values > 3 * limits.max_batch_rows + OPTIONS:
            raise LimitExceeded(f"the form has more than the limit of {limits.max_batch_rows} rows")
        self.growth = ITEM_BYTES * self.values
        self._data, self._boundary = data, boundary

    def parse(self) -> list[tuple[str, Any]]:
        """Each part's name and value, in order. A file is a `SentFile`."""
        parts: list[tuple[str, Any]] = []
        header, content, is_whole = bytearray(), bytearray(), False
        disposition: dict[bytes, bytes] = {}

        def end_header() -> None:
            if header.lower().startswith(name := b"content-disposition"):
                disposition.update(parse_options_header(bytes(header[len(name) :]))[1])
            header.clear()

        def end_part() -> None:
            name = disposition.get(b"name", b"").decode()
            if b"filename" in disposition:
                filename = disposition[b"filename"].decode(errors="replace")[:MAX_ID_LENGTH]
                parts.append((name, SentFile(filename, bytes(content))))
            else:
                text = content.decode()
                parts.append((name, _as_list(text) if name == "labels" else text))
            content.clear()
            disposition.clear()

        def end() -> None:
            nonlocal is_whole
            is_whole = True

        try:
            parser = MultipartParser(
                self._boundary,
                {
                    "on_header_field": lambda data, start, end: header.extend(data[start:end]),
                    "on_header_value": lambda data, start, end: header.extend(data[start:end]),
                    "on_header_end": end_header,
                    "on_part_data": lambda data, start, end: content.extend(data[start:end]),
                    "on_part_end": end_part,
                    "on_end": end,
                },
            )
            for start in range(0, len(self._data), PIECE_BYTES):
                stop_if_abandoned()
                parser.write(self._data[start : start + PIECE_BYTES])
        except UnicodeError:
            raise InvalidInput(
                f"part {len(parts)} of the form is not UTF-8; send a file with a filename"
            ) from None
        except FormParserError as error:
            raise InvalidInput(f"the body is not a valid form: {error}") from None
        if not is_whole:
            raise InvalidInput("the form ends before its last boundary")
        return parts


def _as_list(label: str) -> Any:
    """A form has only texts, so a sample's several labels come as a JSON list."""
    if label.startswith("["):
        with suppress(ValueError):
            return jiter.from_json(label.encode())
    return label
