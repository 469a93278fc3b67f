"""The configuration of a replica, which Ray sends to every node that runs one."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.token_file import TokenFile
from sedem_stream.service.tokens import GrantSource
from sedem_stream.store.published.location import Location

# The fields of `Limits` that apply to a replica. The others bound what only a writer does.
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
class ReplicaConfig:
    follow: str
    tokens: GrantSource | None
    """The callers' rights. They are kept under digests, so Ray stores no token."""
    limits: Limits = field(default_factory=Limits)
    device: str = "auto"
    threads: int = 1
    log_as_json: bool = True
    replicas: tuple[int, int] = (2, 32)
    """The minimum and the maximum number of replicas."""

    @property
    def needs_gpu(self) -> bool:
        return self.device.startswith("cuda")

    def actor_options(self, gpus: float = 0) -> dict[str, float]:
        """Return the resources that a replica asks for, given the cluster's GPUs if they are known.

        Ray waits for ever for a resource that it lacks, so the minimum number of replicas must be
        able to share the GPUs that there are.
        """
        replicas_per_gpu = math.ceil(self.replicas[0] / gpus) if gpus else 1
        gpu_share = 1 / replicas_per_gpu if self.needs_gpu else 0
        return {"num_cpus": self.threads, "num_gpus": gpu_share}

    @classmethod
    def of(cls, arguments: dict[str, Any]) -> Self:
        """Read the `args` of a Serve config, which are named as the options of `sedem serve`."""
        options = {key.replace("-", "_"): value for key, value in arguments.items()}
        if unknown := options.keys() - _ARGUMENTS:
            raise InvalidInput(
                f"the application takes no argument {min(unknown).replace('_', '-')!r}"
            )
        if not options.get("follow"):
            raise InvalidInput("the application needs the argument 'follow'")
        token_file = options.get("token_file")
        allows_anonymous = str(options.get("allow_anonymous")).lower() == "true"
        if not token_file and not allows_anonymous:
            raise InvalidInput(
                "anyone who can reach the cluster could query every model; give the argument "
                "'token-file', or 'allow-anonymous: true' if that is meant"
            )
        limits = {name: _positive_integer(name, options[name]) for name in options.keys() & _LIMITS}
        return cls(
            follow=Location(options["follow"]).url,
            tokens=TokenFile(Path(token_file)) if token_file else None,
            limits=Limits(**limits),
            device=options.get("device", cls.device),
            threads=_positive_integer("threads", options.get("threads", cls.threads)),
        )


def _positive_integer(name: str, value: object) -> int:
    if not str(value).isdecimal() or int(str(value)) < 1:
        argument = name.replace("_", "-")
        raise InvalidInput(f"{argument!r} must be a whole number from 1 up, not {value!r}")
    return int(str(value))
