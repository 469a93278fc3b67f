"""Where the daemon listens, and who may connect."""

import ipaddress
import socket
import ssl
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import grpc

from sedem_stream.errors import InvalidInput
from sedem_stream.service.errors import CannotStart


@dataclass(frozen=True)
class Address:
    """A host and a port to listen on."""

    host: str
    port: int
    """With 0, the system chooses a free port."""

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise InvalidInput(f"{text!r} is not HOST:PORT, such as 127.0.0.1:50051 or [::]:50051")
        return cls(host.strip("[]"), int(port))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def is_loopback(self) -> bool:
        try:
            found = socket.getaddrinfo(self.host, self.port)
        except OSError as error:
            raise CannotStart(f"cannot listen on {self}: {error.strerror}") from None
        return all(ipaddress.ip_address(each[4][0]).is_loopback for each in found)


@dataclass(frozen=True)
class ServerTLS:
    """The PEM files with which the daemon encrypts its connections."""

    certificate: Path
    key: Path
    client_ca: Path | None = None
    """If this is given, a caller needs a certificate that this authority has signed."""

    def context(self) -> ssl.SSLContext:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self.certificate, self.key, password="")
            if self.client_ca:
                context.load_verify_locations(self.client_ca)
                context.verify_mode = ssl.CERT_REQUIRED
        except ssl.SSLError as error:
            raise CannotStart(
                f"the TLS files must be PEM, with a matching key that has no password: {error}"
            ) from None
        return context

    def credentials(self) -> grpc.ServerCredentials:
        # The files are checked first, since gRPC reports any fault in them as a failure to bind.
        self.context()
        return grpc.ssl_server_credentials(
            [(self.key.read_bytes(), self.certificate.read_bytes())],
            root_certificates=self.client_ca.read_bytes() if self.client_ca else None,
            require_client_auth=self.client_ca is not None,
        )


def bind(server: grpc.aio.Server, address: Address, tls: ServerTLS | None) -> Address:
    """Make a gRPC server listen. Return the address with its actual port."""
    try:
        if tls:
            port = server.add_secure_port(str(address), tls.credentials())
        else:
            port = server.add_insecure_port(str(address))
    except RuntimeError:
        raise _cannot_listen(address) from None
    return replace(address, port=port)


def claim(address: Address) -> tuple[socket.socket, Address]:
    """Return a listening socket, and the address with its actual port."""
    try:
        # Of a name's addresses, this takes an IPv4 one if there is any.
        family, *_, where = min(socket.getaddrinfo(address.host, address.port))
        listener = socket.create_server(where, family=family, dualstack_ipv6=address.host == "::")
    except OSError:
        raise _cannot_listen(address) from None
    # Its connections inherit this. Otherwise a reply's body would wait 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, replace(address, port=listener.getsockname()[1])


def _cannot_listen(address: Address) -> CannotStart:
    return CannotStart(
        f"cannot listen on {address}: the port is in use, or the address is not this machine's"
    )
