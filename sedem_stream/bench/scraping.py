"""A local daemon's metrics, as Prometheus would read them."""

from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample


def scrape(url: str) -> list[Sample]:
    # The daemon is on loopback, where the environment's proxy could not reach it.
    with build_opener(ProxyHandler({})).open(url) as page:
        families = text_string_to_metric_families(page.read().decode())
    return [sample for family in families for sample in family.samples]
