"""Running the application with uvicorn, on the daemon's own event loop."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import uvicorn

from sedem_stream.service.gate import Gate
from sedem_stream.service.http.app import App
from sedem_stream.service.http.sites import HEADERS, Sites
from sedem_stream.service.listening import Address, ServerTLS, claim
from sedem_stream.service.roles import Role
from sedem_stream.service.stopping import GRACE_SECONDS

# This is longer than load balancers keep an idle connection, so they close it first.
IDLE_SECONDS = 75
# This includes the URL, whose query may name many ids.
MAX_HEADER_BYTES = 1 << 16
SHUTDOWN_POLL_SECONDS = 0.1


class HttpServer:
    """The HTTP server, which claims its port as soon as it is made."""

    def __init__(
        self, address: Address, names: Sequence[str], tls: ServerTLS | None, gate: Gate
    ) -> None:
        self._socket, self.address = claim(address)
        self._tls = tls
        self._gate = gate
        # A daemon on a network has host names that it cannot know. With tokens it may answer to
        # any name, since another site's page has no token.
        allow_any_name = bool(gate.tokens) and not address.is_loopback() and not names
        self._sites = Sites([address.host, *names], allow_any_name=allow_any_name)

    async def serve(self, role: Role) -> None:
        """Serve until the daemon is stopping, and the calls in progress have had time to end."""
        tls = self._tls
        config = uvicorn.Config(
            App(role, self._gate, self._sites),
            # httptools would take headers of any size.
            http="h11",
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=HEADERS,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=int(GRACE_SECONDS),
            ssl_context_factory=(lambda *_: tls.context()) if tls else None,
        )
        server = _EmbeddedServer(config)
        serving = asyncio.create_task(server.serve([self._socket]))
        serving.add_done_callback(lambda _: role.stopping.set())
        await role.stopping.wait()
        server.should_exit = True
        await serving


class _EmbeddedServer(uvicorn.Server):
    """A uvicorn server in a process that it does not own."""

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to the daemon."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Shut down without waiting for idle TLS peers.

        Closing a TLS connection waits for the peer's reply, which an idle peer never sends.
        Shutting the socket for reading ends that wait.
        """
        transports = [connection.transport for connection in self.server_state.connections]
        peer_sockets = {transport: transport.get_extra_info("socket") for transport in transports}
        closing = asyncio.create_task(super().shutdown(sockets))
        await asyncio.wait([closing], timeout=SHUTDOWN_POLL_SECONDS)
        while not closing.done():
            for transport, peer_socket in peer_sockets.items():
                if peer_socket and transport.is_closing():
                    with suppress(OSError):
                        peer_socket.shutdown(socket.SHUT_RD)
            await asyncio.wait([closing], timeout=SHUTDOWN_POLL_SECONDS)
        await closing
