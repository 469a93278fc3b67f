"""Opening a gRPC channel to a daemon."""

import re
from dataclasses import dataclass
from ipaddress import ip_address
from os import PathLike
from pathlib import Path
from typing import Any

import grpc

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


@dataclass(frozen=True)
class TLS:
    """The PEM files for an encrypted connection. `TLS()` trusts the usual public authorities.

    Args:
        ca: The path of the authority that signed the daemon's certificate.
        certificate: The path of this client's own certificate, for mutual TLS.
        key: The path of that certificate's private key.
    """

    ca: FilePath | None = None
    certificate: FilePath | None = None
    key: FilePath | None = None

    def __post_init__(self) -> None:
        if (self.certificate is None) != (self.key is None):
            raise ValueError("a client certificate and its key must be given together")


def channel_options(address: str) -> list[tuple[str, int]]:
    # gRPC sends even loopback through `https_proxy`, whose loopback is another machine's.
    return [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not _is_this_machine(address)))]


def _is_this_machine(address: str) -> bool:
    """Judge an address by its spelling alone, since behind a proxy a name may not resolve."""
    host = re.sub(r"^(dns|ipv4|ipv6):(//[^/]*/|/)?", "", address.lower())
    if with_port := re.fullmatch(r"\[(?P<ipv6>.*)\](?::\w+)?|(?P<name>[^:]*):\w+", host):
        host = with_port["ipv6"] or with_port["name"] or ""
    try:
        ip = ip_address(host.removeprefix("::ffff:"))
    except ValueError:
        top_level_domain = host.removesuffix(".").rpartition(".")[2]
        return top_level_domain == "localhost"
    return ip.is_loopback or ip.is_unspecified


def credentials(tls: TLS) -> grpc.ChannelCredentials:
    def read(path: FilePath | None) -> bytes | None:
        return Path(path).read_bytes() if path else None

    return grpc.ssl_channel_credentials(read(tls.ca), read(tls.key), read(tls.certificate))


def open_channel(api: Any, address: str, tls: TLS | None) -> Any:
    """Open a channel with `api`, which is `grpc` or `grpc.aio`."""
    options = channel_options(address)
    if tls is None:
        return api.insecure_channel(address, options)
    return api.secure_channel(address, credentials(tls), options)
