"""A text in a file of its own."""

from pathlib import Path

from sedem_stream.errors import InvalidInput

SUFFIXES = [".txt", ".text", ".md", ".rst", ".eml"]
# Far more than any stem reads.
MOST_CHARACTERS = 1 << 18


def may_be_text_file(path: Path) -> bool:
    """Mail and news are often kept under a bare name or a number."""
    return path.suffix.lower() in SUFFIXES or not path.suffix.strip(".0123456789")


def read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS).strip()
    except OSError as error:
        raise InvalidInput(error.strerror) from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise InvalidInput("not UTF-8 text; save it as that")
    if not text:
        raise InvalidInput("empty")
    return text
