"""Where a topic is, and the client properties that reach it. No secret leaves this module."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

import structlog
from confluent_kafka import KafkaError, KafkaException

from sedem_stream.errors import InvalidInput

log = structlog.get_logger()

T = TypeVar("T")

_BROKER = r"(?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d{1,5})?"
_URL = re.compile(rf"kafka://({_BROKER}(?:,{_BROKER})*)/([a-zA-Z0-9._-]+)")
_TOPIC = re.compile(r"(?!\.\.?\Z)[a-zA-Z0-9._-]{1,249}")
# All but a few names have a dot, so a stray piece of a password is not taken for one, and shown.
_PROPERTY = re.compile(r"([a-z]\w*(?:\.\w+)+|acks|retries|partitioner|debug|log_level)\s*[=:](.*)")
_QUOTED = re.compile(r"([\"']).*\1")
_SECRET = re.compile(r"password|passphrase|secret|token|\.pem|jaas|oauthbearer\.config")
# The guarantees rest on these, or on their defaults. Debugging would print the SASL exchange.
_IGNORED = {
    *("enable.auto.commit", "enable.partition.eof"),
    *("group.protocol", "partition.assignment.strategy"),
    *("acks", "request.required.acks", "enable.idempotence", "transactional.id"),
    *("message.timeout.ms", "delivery.timeout.ms", "debug"),
}


@dataclass(frozen=True)
class Connection:
    brokers: str
    topic: str
    properties: dict[str, str] = field(repr=False)
    """The librdkafka properties that the user has given."""

    @classmethod
    def of(cls, url: str, properties: Path | None = None) -> Self:
        """Parse a topic's URL, and read any file of properties."""
        match = _URL.fullmatch(url)
        if not match:
            # The URL is not repeated, since a wrong one may well hold a password.
            raise InvalidInput(
                "write a topic as kafka://HOST:PORT/TOPIC, with commas between several brokers; "
                "a user, a password and other settings belong in the --properties file"
            )
        brokers, topic = match.groups()
        return cls(brokers, topic_name(topic), _read_properties(properties) if properties else {})

    def open(self, kind: type[T], defaults: dict[str, Any], fixed: dict[str, Any]) -> T:
        """Make a client. The user's properties override `defaults`, but not `fixed`."""
        config = {"client.id": "sedem", **defaults, **self.properties, **fixed}
        try:
            return kind(config | {"bootstrap.servers": self.brokers, "logger": self})  # type: ignore[call-arg]
        except KafkaException as error:
            cause = self.explain(error.args[0])
            raise InvalidInput(f"the Kafka properties cannot be used: {cause}") from None

    def explain(self, error: KafkaError) -> str:
        return self._without_secrets(error.str())

    def log(self, level: int, form: str, facility: str, client: str, text: str) -> None:
        """Log a line of librdkafka's. confluent-kafka calls this as if it were a `Logger`'s."""
        # One file serves consumers and producers, and each would remark on the other's settings.
        if facility != "CONFWARN":
            log.log(min(level, logging.ERROR), "librdkafka", said=self._without_secrets(text))

    def _without_secrets(self, text: str) -> str:
        secrets = [value for name, value in self.properties.items() if _SECRET.search(name)]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text


def topic_name(name: str) -> str:
    """Return a name unchanged if Kafka allows it for a topic, and otherwise refuse it."""
    if not _TOPIC.fullmatch(name):
        raise InvalidInput(
            f"{name[:80]!r} is not a topic's name, which has up to 249 letters, digits, "
            "dots, hyphens and underscores"
        )
    return name


def _read_properties(path: Path) -> dict[str, str]:
    """Read lines of `name=value`. As in kcat, and unlike in Java, a backslash escapes nothing."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeError:
        raise InvalidInput(f"{path} is not UTF-8 text") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "!")):
            continue
        match = _PROPERTY.fullmatch(line)
        if not match:
            raise InvalidInput(f"{path}, line {number}: not a property, such as sasl.username=ann")
        name, value = match.groups()
        if name == "sasl.jaas.config":
            raise InvalidInput(
                f"{path}, line {number}: sasl.jaas.config is for Java's clients; "
                "give sasl.username and sasl.password"
            )
        properties[name] = value.strip()
    if quoted := [name for name, value in properties.items() if _QUOTED.fullmatch(value)]:
        log.warning("quotation marks are taken as part of a property's value", names=quoted)
    if ignored := sorted(properties.keys() & _IGNORED):
        log.warning("properties ignored", names=ignored)
    return {name: value for name, value in properties.items() if name not in _IGNORED}
