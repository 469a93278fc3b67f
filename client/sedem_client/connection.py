"""How to reach a daemon, and how long to keep trying."""

import random
import re
import time
from dataclasses import dataclass
from ipaddress import ip_address
from os import PathLike
from pathlib import Path
from typing import Any

import grpc

from sedem_client.errors import SedemError

FilePath = str | PathLike[str]

_CHANNEL_OPTIONS = [
    # The daemon sets the limit, and names it when it refuses.
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # gRPC's own back-off grows to two minutes, long after a daemon has restarted.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
    # A host that lost power closes no connection; only a ping finds out.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]

# An address that has never answered is more likely mistyped than restarting.
FIRST_CONTACT_SECONDS = 10.0
FIRST_PAUSE, LONGEST_PAUSE = 0.05, 1.0
# A grpc.health.v1.HealthCheckResponse whose status is SERVING.
SERVING = b"\x08\x01"


@dataclass(frozen=True)
class TLS:
    """Paths of PEM files. `TLS()` trusts the usual public authorities."""

    ca: FilePath | None = None
    """The authority that signed the daemon's certificate."""
    certificate: FilePath | None = None
    """With `key`, this client's identity, for mutual TLS."""
    key: FilePath | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("a client certificate and its key must be given together")


def channel_options(address: str) -> list[tuple[str, int]]:
    # gRPC sends even loopback through `https_proxy`, whose loopback is another machine's.
    return [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not _is_this_machine(address)))]


def _is_this_machine(address: str) -> bool:
    """By its spelling alone, since behind a proxy a name may not resolve."""
    target = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/|/)?", "", address.lower())
    with_port = re.fullmatch(r"\[(.*)\](?::\w+)?|([^:]*):\w+", target)
    host = (with_port[1] or with_port[2] or "") if with_port else target
    try:
        ip = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        return host.removesuffix(".").rpartition(".")[2] == "localhost"
    return ip.is_loopback or ip.is_unspecified


def credentials(tls: TLS) -> grpc.ChannelCredentials:
    paths = tls.ca, tls.key, tls.certificate
    return grpc.ssl_channel_credentials(*(Path(p).read_bytes() if p else None for p in paths))


class RetryPolicy:
    """Decides, for one call, whether a failure is worth another try."""

    def __init__(self, address: str, seconds: float) -> None:
        self._address = address
        self._seconds = seconds
        self._give_up_at: float | None = None
        self._pause = FIRST_PAUSE

    def pause_after(self, failure: Any) -> float:
        """The seconds to wait before trying again after a gRPC error, or else a SedemError."""
        code, details = failure.code(), failure.details() or ""
        if code is not grpc.StatusCode.UNAVAILABLE and not _hides_its_status(code, details):
            raise SedemError(code, details) from None
        now = time.monotonic()
        self._give_up_at = self._give_up_at or now + self._seconds
        if now >= self._give_up_at:
            message = f"the daemon at {self._address} is unavailable: {details}"
            raise SedemError(grpc.StatusCode.UNAVAILABLE, message) from None
        pause, self._pause = self._pause, min(2 * self._pause, LONGEST_PAUSE)
        return min(pause * random.uniform(0.5, 1), self._give_up_at - now)


class _NotServing(grpc.RpcError):
    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.UNAVAILABLE

    def details(self) -> str:
        return "it is stopping, or is a replica with no snapshot yet"


def require_serving(health_reply: bytes) -> None:
    if health_reply != SERVING:
        raise _NotServing


def _hides_its_status(code: grpc.StatusCode, details: str) -> bool:
    """grpc.aio replaces a stream's real status with this one if a send races with its end."""
    return code is grpc.StatusCode.INTERNAL and details == "Internal error from Core"
