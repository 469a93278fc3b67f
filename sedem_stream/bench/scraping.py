"""Reads a local daemon's metrics, as Prometheus would."""

from urllib.request import ProxyHandler, Request, build_opener

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


def read_local(request: str | Request) -> str:
    """Read a page from a server on loopback, bypassing any proxy in the environment."""
    with build_opener(ProxyHandler({})).open(request) as page:
        return str(page.read().decode())


def scrape(url: str) -> list[Sample]:
    families = text_string_to_metric_families(read_local(url))
    return [sample for family in families for sample in family.samples]
