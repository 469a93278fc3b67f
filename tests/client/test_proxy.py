"""With a proxy in the environment, this machine is reached directly and others through it."""

import asyncio
import subprocess
import sys

import pytest

from sedem_client import AsyncClient, Client
from sedem_client.connection import channel_options
from sedem_stream.bench.scraping import scrape
from tests.client.proxy import RefusingProxy
from tests.streams import blobs, refused


@pytest.fixture(params=["https_proxy", "http_proxy", "grpc_proxy"])
def proxy(request, daemon, monkeypatch):
    with RefusingProxy() as proxy:
        proxy.put_in_environment(monkeypatch, request.param)
        yield proxy


@pytest.fixture(scope="module")
def taught(daemon):
    """One model for all the tests here, none of which changes it."""
    with Client(daemon.address, "behind-no-proxy") as client:
        client.learn(*blobs(["cat", "dog"], 100))
        yield client
        client.delete_model()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "dns:///127.0.0.1", "ipv4:127.0.0.1"])
def test_both_clients_reach_a_daemon_on_loopback(daemon, taught, proxy, host):
    address = daemon.address.replace("127.0.0.1", host)

    async def status():
        async with AsyncClient(address, taught.model, retry_for=0) as client:
            return await client.status()

    with Client(address, taught.model, retry_for=0) as client:
        assert client.status().samples_seen == asyncio.run(status()).samples_seen == 100
    assert proxy.targets == []


def test_the_health_command_and_a_scrape_reach_it_too(daemon, proxy):
    command = [sys.executable, "-m", "sedem_stream", "health", "--address", daemon.address]
    subprocess.run(command, check=True)
    assert "sedem_open_streams" in {sample.name for sample in scrape(daemon.metrics_url)}
    assert proxy.targets == []


def test_another_machine_is_still_reached_through_the_proxy(proxy):
    with Client("daemon.invalid:50051", retry_for=0) as client, refused("UNAVAILABLE"):
        client.status()
    assert set(proxy.targets) == {"daemon.invalid:50051"}


@pytest.mark.parametrize(
    ("address", "is_proxied"),
    [
        ("127.8.0.1:1", False),
        ("127.0.0.1", False),
        ("0.0.0.0:1", False),
        ("[::1]:1", False),
        ("::1", False),
        ("ipv6:[::]:1", False),
        ("[::ffff:127.0.0.1]:1", False),
        ("LocalHost.:1", False),
        ("dns:sedem.localhost:1", False),
        ("192.0.2.1:1", True),
        ("[2001:db8::1]:1", True),
        ("localhost.invalid:1", True),
        ("127.0.0.1.invalid:1", True),
        ("dns://127.0.0.1/daemon.invalid:1", True),
        ("", True),
    ],
)
def test_which_spellings_mean_this_machine(address, is_proxied):
    assert dict(channel_options(address))["grpc.enable_http_proxy"] == is_proxied
