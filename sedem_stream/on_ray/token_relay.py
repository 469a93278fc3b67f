"""Passing tokens to replicas on any node, from a file that only the launcher's machine has."""

import json
from dataclasses import astuple

from sedem_stream.service.token_file import Grant, Grants

_KEY = b"sedem-tokens"


def relay_grants(grants: Grants) -> None:
    """Put the tokens' digests in the store that Ray keeps for its cluster."""
    from ray.experimental import internal_kv

    listed = {digest: astuple(grant) for digest, grant in grants.items()}
    internal_kv._internal_kv_put(_KEY, json.dumps(listed).encode(), overwrite=True)


class RelayedGrants:
    """The grants that the launcher has relayed. It has none until it is first polled."""

    def __init__(self) -> None:
        self.grants: Grants = {}
        self._stored = b"{}"

    def poll(self) -> Grants:
        from ray.exceptions import RayError
        from ray.experimental import internal_kv

        try:
            stored = internal_kv._internal_kv_get(_KEY) or self._stored
        except RayError:  # Replicas go on serving while the cluster's head is away.
            return self.grants
        if stored != self._stored:
            self._stored = stored
            self.grants = {
                digest: Grant(may_write, tuple(models) if models else None)
                for digest, (may_write, models) in json.loads(stored).items()
            }
        return self.grants
