"""The Serve deployment: its resources, its autoscaling, and its start and stop."""

from typing import Any

from ray import serve

from sedem_stream.on_ray.config import ReplicaConfig
from sedem_stream.on_ray.proxy import METHODS

# A replica answers the calls that wait for it in one matrix product, so it is cheapest with a few
# waiting. Replicas are added above the first figure, and the proxy holds calls above the second.
TARGET_CALLS = 8
MAX_CALLS = 64
# Each queued call holds its request in the proxy's memory. Past this, callers are told to retry.
MAX_QUEUED_CALLS = 4096


class SedemReplica:
    async def __init__(self, config: ReplicaConfig) -> None:  # type: ignore[misc]
        """Wait for the first snapshot. Ray sends a replica no call until this returns."""
        from sedem_stream.on_ray.host import ReplicaHost

        self._host = ReplicaHost(config)
        for method in METHODS:
            setattr(self, method.name, self._host.entry_point(method))
        await self._host.start()

    async def __del__(self) -> None:
        await self._host.close()


def application(arguments: dict[str, Any]) -> serve.Application:
    """Build the application from a Serve config, whose `import_path` names this function."""
    return bind(ReplicaConfig.of(arguments))


def bind(config: ReplicaConfig, gpus: float = 0) -> serve.Application:
    minimum, maximum = config.replicas
    deployment = serve.deployment(
        SedemReplica,
        ray_actor_options=config.actor_options(gpus),
        autoscaling_config={
            "min_replicas": minimum,
            "max_replicas": maximum,
            "target_ongoing_requests": TARGET_CALLS,
        },
        max_ongoing_requests=MAX_CALLS,
        max_queued_requests=MAX_QUEUED_CALLS,
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(config)
