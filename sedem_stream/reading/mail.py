"""What a mail program shows of a message: its subject, its body and who sent it."""

import email
import re
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import EmailMessage, MIMEPart
from email.policy import EmailPolicy
from typing import Any, cast

from sedem_stream.errors import InvalidInput
from sedem_stream.reading.html import visible_text

# This is twice the longest line that RFC 5322 allows. Parsing a header takes quadratic time.
MOST_HEADER_CHARACTERS = 2000
# Only a program writes these, so they tell a message from a form with a line for its "Subject:".
MACHINE_HEADERS = {"received", "message-id", "mime-version", "return-path", "content-type"}

_HEADER_BLOCK = re.compile(r"(?:From [^\n]*+\n)?(?:[!-9;-~]++:[^\n]*+\n(?:[ \t][^\n]*+\n)*+)++")
_HEADER_NAME = re.compile(r"^[!-9;-~]+(?=:)", re.MULTILINE)


class _ShortHeadersPolicy(EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        return super().header_fetch_parse(name, value[:MOST_HEADER_CHARACTERS])


_HEADERS = HeaderRegistry()
# A sender is only read, so a malformed address need not fail the message.
_HEADERS.map_to_type("from", UnstructuredHeader)  # type: ignore[arg-type]
_POLICY = _ShortHeadersPolicy(header_factory=_HEADERS)


def is_mail(text: str) -> bool:
    """Say whether a text opens with the headers of a message."""
    block = _HEADER_BLOCK.match(text)
    if not block:
        return False
    names = {name.lower() for name in _HEADER_NAME.findall(block[0])}
    if names & MACHINE_HEADERS:
        return bool(names & {"from", "subject"})
    has_body = text.startswith(("\n", "\r\n"), block.end())
    return has_body and names >= {"from", "to", "subject"}


def message_text(source: str | bytes) -> str:
    """Return the subject, the body, the names of any attachments and the sender."""
    try:
        if isinstance(source, str):
            parsed = email.message_from_string(source, policy=_POLICY)
        else:
            parsed = email.message_from_bytes(source, policy=_POLICY)
        message = cast(EmailMessage, parsed)
        lines = [message["subject"], _body(message, is_decoded=isinstance(source, str))]
        lines += [part.get_filename() for part in message.iter_attachments()]
        lines.append(message["from"])
    except MemoryError:
        raise
    except Exception as error:  # Such as an unknown character set, or endless nesting.
        raise InvalidInput(f"a mail that cannot be read ({str(error)[:80]})") from None
    return "\n".join(line.strip() for line in lines if line)


def _body(message: EmailMessage, *, is_decoded: bool) -> str:
    # The plain alternative is often only a note that says to open the other.
    part = message.get_body(("html", "plain"))
    if part is None:
        return ""
    text = _content(part, is_decoded=is_decoded)
    return visible_text(text) if part.get_content_subtype() == "html" else text


def _content(part: MIMEPart, *, is_decoded: bool) -> str:
    """Return a part's text. If the whole message `is_decoded`, its charset no longer applies."""
    transfer_encoding = part.get("content-transfer-encoding", "").strip().lower()
    if is_decoded and transfer_encoding not in ("base64", "quoted-printable"):
        return cast(str, part.get_payload())
    data = cast(bytes, part.get_payload(decode=True))
    return data.decode(part.get_content_charset("utf-8"), errors="replace")
