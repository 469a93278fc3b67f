"""Reading a file that holds one text, such as a mail or a web page."""

import io
from contextlib import suppress
from pathlib import Path

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.reading.mail import is_mail, message_text
from sedem_stream.reading.texts import readable

SUFFIXES = [".txt", ".text", ".md", ".rst", ".eml", ".html", ".htm"]
# Attachments are not sent to the daemon, so a mail may be as large as mail servers allow.
MOST_MAIL_BYTES = 64 << 20


def may_be_text_file(path: Path) -> bool:
    """Accept the `SUFFIXES`, and the bare names or numbers under which mail is often kept."""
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
    with suppress(UnicodeError):
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
        # UTF-16 may decode without an error, but is then full of zeros.
        if "\0" not in text:
            return text
    raise InvalidInput("not UTF-8 text; save it as that")
