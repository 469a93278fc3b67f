"""A text in a file of its own."""

import io
from pathlib import Path

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.reading.mail import is_mail, message_text
from sedem_stream.reading.texts import readable

SUFFIXES = [".txt", ".text", ".md", ".rst", ".eml", ".html", ".htm"]
# A mail's attachments stay here, so it may be as large as mail servers allow.
MOST_MAIL_BYTES = 64 << 20


def may_be_text_file(path: Path) -> bool:
    """Mail and news are often kept under a bare name or a number."""
    return path.suffix.lower() in SUFFIXES or not path.suffix.strip(".0123456789")


def read_text(path: Path) -> str:
    """Return what a person would read in the file, so that no attachment or markup is sent."""
    try:
        with path.open("rb") as file:
            data = file.read(MOST_MAIL_BYTES + 1)
        if len(data) > MOST_MAIL_BYTES:
            raise InvalidInput(f"larger than {MOST_MAIL_BYTES >> 20} MiB")
        text = readable(_decoded(data)).strip()
    except OSError as error:
        raise InvalidInput(error.strerror) from None
    except LimitExceeded as error:
        raise InvalidInput(str(error)) from None
    if not text:
        raise InvalidInput("empty")
    return text


def _decoded(data: bytes) -> str:
    # Headers are ASCII, and name the encoding of the rest.
    if is_mail(data.decode("latin-1")):
        return message_text(data)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInput("not UTF-8 text; save it as that")
    return text
