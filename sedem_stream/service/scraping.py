"""The metrics port."""

from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from typing import Any

import prometheus_client
from prometheus_client import CollectorRegistry, Gauge
from prometheus_client.registry import Collector

from sedem_stream.errors import Refusal
from sedem_stream.service.errors import CannotStart
from sedem_stream.service.listening import Address
from sedem_stream.service.tokens import Tokens


class MetricsPort:
    """The HTTP server that Prometheus scrapes.

    Models' series hold their names and labels. So once any token is limited to some models, only a
    token that covers all gets those series.
    """

    def __init__(self, common: CollectorRegistry, tokens: Tokens) -> None:
        """Serve the series in `common`, which say nothing of any model, to every scrape."""
        prometheus_client.disable_created_metrics()
        prometheus_client.ProcessCollector(registry=common)
        self._tokens = tokens
        self._whole = CollectorRegistry()
        self._redacted = CollectorRegistry()
        for registry in (self._whole, self._redacted):
            registry.register(common)
            withheld = Gauge(
                "sedem_model_series_withheld",
                "1 if the scrape lacks the token that the models' series need.",
                registry=registry,
            )
            withheld.set(registry is self._redacted)

    def add_models(self, collector: Collector) -> None:
        self._whole.register(collector)

    def serve(self, address: Address, stack: AsyncExitStack) -> Address:
        """Serve until `stack` is closed, and return the address with its actual port."""
        try:
            server, _ = prometheus_client.start_http_server(
                address.port, address.host, self._redacted
            )
        except OSError as error:
            raise CannotStart(f"cannot serve metrics on {address}: {error.strerror}") from None
        stack.callback(server.shutdown)
        server.set_app(self._answer)
        return replace(address, port=server.server_port)

    def _answer(self, request: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        may_see_models = self._may_see_models(request.get("HTTP_AUTHORIZATION", ""))
        app = prometheus_client.make_wsgi_app(self._whole if may_see_models else self._redacted)
        body: Iterable[bytes] = app(request, start_response)
        return body

    def _may_see_models(self, authorization: str) -> bool:
        if not self._tokens.were_any_limited:
            return True
        try:
            caller = self._tokens.require([("authorization", authorization)], write=False)
            caller.require_every_model()
        except Refusal:
            return False
        return True
