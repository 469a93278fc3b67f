"""What a replica is made from. Ray sends it to every node that runs one."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.token_file import TokenFile
from sedem_stream.service.tokens import GrantSource
from sedem_stream.store.published.location import Location

# The others bound what only a writer does.
_LIMITS = {
    "max_message_mib",
    "max_batch_rows",
    "max_streams",
    "max_loaded_models",
    "max_loaded_mib",
    "max_monitored_models",
}
_ARGUMENTS = {"follow", "token_file", "allow_anonymous", "device", "threads", *_LIMITS}


@dataclass(frozen=True)
class Recipe:
    follow: str
    tokens: GrantSource | None
    """It holds digests, so Ray stores no token."""
    limits: Limits = field(default_factory=Limits)
    device: str = "auto"
    threads: int = 1
    log_as_json: bool = True
    replicas: tuple[int, int] = (2, 32)
    """The fewest and the most."""

    @property
    def needs_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def actor_options(self, gpus: float = 0) -> dict[str, float]:
        """What a replica asks of a Ray that has so many GPUs, if that is known.

        Ray waits for ever for what it lacks, so the fewest replicas share the GPUs that there are.
        """
        sharers = math.ceil(self.replicas[0] / gpus) if gpus else 1
        return {"num_cpus": self.threads, "num_gpus": 1 / sharers if self.needs_gpu else 0}

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """From an application's `args` in a Serve config, named as `sedem serve`'s options are."""
        options = {key.replace("-", "_"): value for key, value in arguments.items()}
        if unknown := options.keys() - _ARGUMENTS:
            raise InvalidInput(
                f"the application takes no argument {min(unknown).replace('_', '-')!r}"
            )
        if not options.get("follow"):
            raise InvalidInput("the application needs the argument 'follow'")
        token_file = options.get("token_file")
        if not token_file and str(options.get("allow_anonymous")).lower() != "true":
            raise InvalidInput(
                "anyone who can reach the cluster could query every model; give the argument "
                "'token-file', or 'allow-anonymous: true' if that is meant"
            )
        return cls(
            Location(options["follow"]).url,
            TokenFile(Path(token_file)) if token_file else None,
            Limits(**{name: _count(name, options[name]) for name in options.keys() & _LIMITS}),
            options.get("device", cls.device),
            _count("threads", options.get("threads", cls.threads)),
        )


def _count(name: str, value: object) -> int:
    if not str(value).isdecimal() or int(str(value)) < 1:
        argument = name.replace("_", "-")
        raise InvalidInput(f"{argument!r} must be a whole number from 1 up, not {value!r}")
    return int(str(value))
