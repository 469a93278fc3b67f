"""The options that say which daemon and model to connect to, and with which credentials."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sedem_client import TLS, Client
from sedem_stream.cli.options.common import EXISTING_FILE, env_option
from sedem_stream.service.token_file import read_token_file

# A judgement: a person is waiting, so a daemon that is not there is reported almost at once.
FIRST_CONTACT_SECONDS = 2.0


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the connection options, and a connected `Client` as its first argument."""

    @functools.wraps(command)
    def run_when_ready(client: Client, *arguments: Any, **options: Any) -> None:
        client.wait_until_ready(FIRST_CONTACT_SECONDS)
        command(client, *arguments, **options)

    return with_connection(run_when_ready)


def with_connection(command: Callable[..., None], **client_options: Any) -> Callable[..., None]:
    """Do as `with_client` does, but without checking that the daemon is there."""

    @env_option(
        "--address", default="127.0.0.1:50051", metavar="HOST:PORT", help="Call this daemon."
    )
    @env_option("--model", default="default", metavar="NAME", help="Use this model.")
    @env_option(
        "--token",
        help="Send this bearer token. Set SEDEM_TOKEN instead to keep it out of the process list.",
    )
    @env_option("--token-file", type=EXISTING_FILE, help="Send the first token in this file.")
    @env_option("--tls", is_flag=True, help="Use TLS. Each of the next three options implies it.")
    @env_option(
        "--tls-ca", type=EXISTING_FILE, help="Trust the daemon if this authority signed for it."
    )
    @env_option(
        "--client-cert", type=EXISTING_FILE, help="Present this certificate, for mutual TLS."
    )
    @env_option("--client-key", type=EXISTING_FILE, help="Use this private key for --client-cert.")
    @functools.wraps(command)
    def run_with_client(
        *arguments: Any,
        address: str,
        model: str,
        token: str | None,
        token_file: Path | None,
        tls: bool,
        tls_ca: Path | None,
        client_cert: Path | None,
        client_key: Path | None,
        **options: Any,
    ) -> None:
        if bool(client_cert) != bool(client_key):
            raise click.UsageError("--client-cert and --client-key must be given together")
        if token_file and not token:
            token = next(iter(read_token_file(token_file)))
        uses_tls = tls or tls_ca or client_cert
        credentials = TLS(tls_ca, client_cert, client_key) if uses_tls else None
        with Client(address, model, token, tls=credentials, **client_options) as client:
            command(client, *arguments, **options)

    return run_with_client
