"""A replica's metrics on Ray's endpoint, since replicas that come and go have no port to scrape."""

import asyncio
from typing import Any

from prometheus_client import CollectorRegistry
from ray.serve.metrics import Gauge

MIRROR_SECONDS = 2.0


async def mirror_metrics(registry: CollectorRegistry) -> None:
    """Keep copying the metrics to Ray, which adds the prefix `ray_` and the label `replica`."""
    gauges: dict[str, Gauge] = {}
    while True:
        for family in registry.collect():
            for sample in family.samples:
                if sample.name not in gauges:
                    keys: Any = tuple(sample.labels)
                    gauges[sample.name] = Gauge(sample.name, family.documentation, keys)
                gauges[sample.name].set(sample.value, dict(sample.labels))
        await asyncio.sleep(MIRROR_SECONDS)
