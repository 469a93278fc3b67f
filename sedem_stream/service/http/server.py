"""uvicorn, on the daemon's own event loop."""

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

# Longer than load balancers keep an idle connection, so that they are the ones to close it.
IDLE_SECONDS = 75
# With the URL, whose query may name many ids.
MAX_HEADER_BYTES = 1 << 16


class HttpServer:
    """It claims its port when it is made."""

    def __init__(
        self, address: Address, names: Sequence[str], tls: ServerTLS | None, gate: Gate
    ) -> None:
        self._socket, self.address = claim(address)
        self._tls, self._gate = tls, gate
        # A daemon that others reach has names that it cannot know, and a page has no token.
        has_any_name = bool(gate.tokens) and not address.is_loopback() and not names
        self._sites = Sites([address.host, *names], has_any_name=has_any_name)

    async def serve(self, role: Role) -> None:
        """Until the daemon is stopping, and the calls in progress have had their time."""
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
        server = _Guest(config)
        serving = asyncio.create_task(server.serve([self._socket]))
        serving.add_done_callback(lambda _: role.stopping.set())
        await role.stopping.wait()
        server.should_exit = True
        await serving


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are the daemon's."""
        yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Closing a TLS connection waits for the peer's goodbye, which an idle one never sends."""
        transports = (each.transport for each in self.server_state.connections)
        peers = {each: each.get_extra_info("socket") for each in transports}
        closing = asyncio.create_task(super().shutdown(sockets))
        while not (await asyncio.wait([closing], timeout=0.1))[0]:
            for transport, peer in peers.items():
                if peer and transport.is_closing():
                    with suppress(OSError):
                        peer.shutdown(socket.SHUT_RD)
        await closing
