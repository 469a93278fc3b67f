"""Where a topic is, and the client properties that reach it. No secret leaves this module."""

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
    """librdkafka's, as the user gave them."""

    @classmethod
    def of(cls, url: str, properties: Path | None = None) -> Self:
        # The URL is not repeated, since a wrong one may well hold a password.
        if not (match := _URL.fullmatch(url)):
            raise InvalidInput(
                "write a topic as kafka://HOST:PORT/TOPIC, with commas between several brokers; "
                "a user, a password and other settings belong in the --properties file"
            )
        return cls(match[1], topic_name(match[2]), _read(properties) if properties else {})

    def open(self, kind: type[T], defaults: dict[str, Any], fixed: dict[str, Any]) -> T:
        """A consumer, a producer or an admin client. The user's properties replace `defaults`."""
        config = {"client.id": "sedem", **defaults, **self.properties, **fixed}
        try:
            return kind(config | {"bootstrap.servers": self.brokers, "logger": self})  # type: ignore[call-arg]
        except KafkaException as error:
            cause = self.explain(error.args[0])
            raise InvalidInput(f"the Kafka properties cannot be used: {cause}") from None

    def explain(self, error: KafkaError) -> str:
        return self._without_secrets(error.str())

    def log(self, level: int, form: str, facility: str, client: str, text: str) -> None:
        """Called by confluent-kafka, as it would call a `logging.Logger`."""
        # One file serves consumers and producers, and each would remark on the other's settings.
        if facility != "CONFWARN":
            log.log(min(level, 40), "librdkafka", said=self._without_secrets(text))

    def _without_secrets(self, text: str) -> str:
        secrets = [value for name, value in self.properties.items() if _SECRET.search(name)]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = text.replace(secret, "[secret]")
        return text


def topic_name(name: str) -> str:
    if not _TOPIC.fullmatch(name):
        raise InvalidInput(
            f"{name[:80]!r} is not a topic's name, which has up to 249 letters, digits, "
            "dots, hyphens and underscores"
        )
    return name


def _read(path: Path) -> dict[str, str]:
    """Lines of `name=value`. As in kcat, and unlike in Java, a backslash is only a backslash."""
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeError:
        raise InvalidInput(f"{path} is not UTF-8 text") from None
    properties = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line or line.startswith(("#", "!")):
            continue
        if not (match := _PROPERTY.fullmatch(line)):
            raise InvalidInput(f"{path}, line {number}: not a property, such as sasl.username=ann")
        if match[1] == "sasl.jaas.config":
            raise InvalidInput(
                f"{path}, line {number}: sasl.jaas.config is for Java's clients; "
                "give sasl.username and sasl.password"
            )
        properties[match[1]] = match[2].strip()
    if quoted := [name for name, value in properties.items() if _QUOTED.fullmatch(value)]:
        log.warning("quotation marks are taken as part of a property's value", names=quoted)
    if ignored := sorted(properties.keys() & _IGNORED):
        log.warning("properties ignored", names=ignored)
    return {name: value for name, value in properties.items() if name not in _IGNORED}
