"""What the commands' options share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from sedem_client import TLS, Client
from sedem_stream.service.token_file import read_token_file

Command = TypeVar("Command", bound=Callable[..., None])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
# A person is waiting, so a daemon that is not there is reported at once.
FIRST_CONTACT_SECONDS = 2.0


def option(flag: str, *names: str, **attributes: Any) -> Callable[[Command], Command]:
    """An option that is also an environment variable: `--data-dir` is `SEDEM_DATA_DIR`."""
    variable = "SEDEM_" + flag.removeprefix("--").replace("-", "_").upper()
    shown: dict[str, Any] = {"envvar": variable, "show_default": True}
    return click.option(flag, *names, **(shown | attributes))


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the connection options, and a connected `Client` as its first argument."""

    @functools.wraps(command)
    def ready(client: Client, *arguments: Any, **rest: Any) -> None:
        client.wait_until_ready(FIRST_CONTACT_SECONDS)
        command(client, *arguments, **rest)

    return with_connection(ready)


def with_connection(command: Callable[..., None], **client_options: Any) -> Callable[..., None]:
    """As `with_client`, but the daemon may be away."""

    @option("--address", default="127.0.0.1:50051", metavar="HOST:PORT", help="The daemon.")
    @option("--model", default="default", metavar="NAME", help="The model.")
    @option("--token", help="Bearer token. SEDEM_TOKEN keeps it out of the process list.")
    @option("--token-file", type=FILE, help="Use the first token in this file.")
    @option("--tls", is_flag=True, help="Use TLS. The next three options imply it.")
    @option("--tls-ca", type=FILE, help="The authority that signed the daemon's certificate.")
    @option("--client-cert", type=FILE, help="This client's certificate, for mutual TLS.")
    @option("--client-key", type=FILE, help="Its private key.")
    @functools.wraps(command)
    def connected(
        *arguments: Any,
        address: str,
        model: str,
        token: str | None,
        token_file: Path | None,
        tls: bool,
        tls_ca: Path | None,
        client_cert: Path | None,
        client_key: Path | None,
        **rest: Any,
    ) -> None:
        if bool(client_cert) != bool(client_key):
            raise click.UsageError("--client-cert and --client-key must be given together")
        if token_file and not token:
            token = next(iter(read_token_file(token_file)))
        security = TLS(tls_ca, client_cert, client_key) if tls or tls_ca or client_cert else None
        with Client(address, model, token, tls=security, **client_options) as client:
            command(client, *arguments, **rest)

    return connected


source_option = click.option(
    "--source", "source_name", metavar="NAME", help="Names these writes, for `sedem undo`."
)
