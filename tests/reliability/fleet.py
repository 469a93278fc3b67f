"""Waiting for a condition, an S3 server on loopback, and ways to watch replicas."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar
from unittest.mock import patch
from urllib.request import Request

import psutil
from prometheus_client.parser import text_string_to_metric_families

from sedem_client import Client, SedemError
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.scraping import read_local

T = TypeVar("T")

PATIENCE_SECONDS = 120.0
S3_SERVER = Path(__file__).parents[2] / ".tools/s3/bin/moto_server"


def eventually(condition: Callable[[], T | None], pause: float = 0.02) -> T:
    """Poll for a true result, and return it. A refused call or connection counts as false."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(SedemError, OSError):
            if result := condition():
                return result
        time.sleep(pause)
    raise TimeoutError(f"still not so after {PATIENCE_SECONDS} seconds")


@contextmanager
def s3_bucket() -> Iterator[str]:
    """Start moto's server, and point this process and its children at it, and at nothing else."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        host, port = free.getsockname()
    environment = {
        "AWS_ENDPOINT_URL": f"http://{host}:{port}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": f"{host},{os.environ.get('no_proxy', '')}".rstrip(","),
    }
    command = [str(S3_SERVER), "--host", host, "--port", str(port)]
    with (
        patch.dict(os.environ, environment),
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
    ):
        try:
            creation = Request(f"http://{host}:{port}/snapshots", method="PUT")
            eventually(lambda: read_local(creation) is not None, pause=0.2)
            yield "s3://snapshots"
        finally:
            server.kill()


def version_at(client: Client) -> int | None:
    """Return the version of the client's model that its daemon serves, if it serves any."""
    versions = {model.name: model.snapshot_version for model in client.list_models()}
    return versions.get(client.model)


def caught_up(writer: Client, replica: Client) -> bool:
    """Say whether the replica that answers has all that the writer has learned."""
    return version_at(replica) == version_at(writer) and replica.status() == writer.status()


def by_replica(fleet: DaemonProcess, name: str, model: str) -> dict[str, float]:
    """Return a model's metric for each replica on a local Ray."""
    lines = [line for line in read_local(fleet.metrics_url).splitlines() if f"ray_{name}{{" in line]
    return {
        sample.labels["replica"]: sample.value
        for family in text_string_to_metric_families("\n".join(lines) + "\n")
        for sample in family.samples
        if sample.labels["model"] == model
    }


def processes_of(daemon: DaemonProcess, title: str = "") -> list[psutil.Process]:
    """Return the daemon and all that it started, or those of them that Ray gave this title."""
    root = psutil.Process(daemon.pid)
    found = []
    for process in (root, *root.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found
