"""The Serve deployment: its resources, its autoscaling, and its life."""

from typing import Any

from ray import serve

from sedem_stream.on_ray.proxy import METHODS
from sedem_stream.on_ray.recipe import Recipe

# A replica answers the calls that wait for it in one matrix product, so it is cheapest with a few
# waiting. Replicas are added above the first figure, and the proxy holds calls above the second.
TARGET_CALLS, MOST_CALLS = 8, 64
# Each holds its request in the proxy's memory. Past this, callers are told to come back.
MOST_QUEUED_CALLS = 4096


class SedemReplica:
    async def __init__(self, recipe: Recipe) -> None:  # type: ignore[misc]
        """Ray sends a replica no call until this returns, which takes a snapshot."""
        from sedem_stream.on_ray.host import Host

        self._host = Host(recipe)
        for method in METHODS:
            setattr(self, method.name, self._host.entry_point(method))
        await self._host.start()

    async def __del__(self) -> None:
        await self._host.close()


def application(arguments: dict[str, Any]) -> serve.Application:
    """For `import_path`."""
    return bind(Recipe.of(arguments))


def bind(recipe: Recipe, gpus: float = 0) -> serve.Application:
    fewest, most = recipe.replicas
    deployment = serve.deployment(
        SedemReplica,
        ray_actor_options=recipe.actor_options(gpus),
        autoscaling_config={
            "min_replicas": fewest,
            "max_replicas": most,
            "target_ongoing_requests": TARGET_CALLS,
        },
        max_ongoing_requests=MOST_CALLS,
        max_queued_requests=MOST_QUEUED_CALLS,
        logging_config={"enable_access_log": False},
    )
    return deployment.bind(recipe)
