"""`sedem serve`."""

import asyncio
import dataclasses
import gc
import signal
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sedem_stream.cli.options import FILE, option
from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.listening import Address, ServerTLS
from sedem_stream.service.tokens import Tokens, read_token_file

_FILE_SETTINGS = "sedem.settings"


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """The file's keys become the options' defaults."""
    if path is None:
        return
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InvalidInput(f"{path} is not valid TOML: {error}") from None
    context.meta[_FILE_SETTINGS] = settings = table.pop("settings", {})
    if not isinstance(settings, dict):
        raise InvalidInput(f"in {path}, settings must be a table")
    options = {each.name: each for each in context.command.params if each.expose_value}
    context.default_map = {}
    for key, value in table.items():
        if (name := key.lower().replace("-", "_")) not in options:
            raise InvalidInput(f"{path} has the key {key!r}, which is no option of `sedem serve`")
        # As text, a value is checked just as it would be on the command line.
        values = [str(each) for each in value] if isinstance(value, list) else [str(value)]
        if not options[name].multiple and len(values) != 1:
            raise InvalidInput(f"in {path}, {key} takes one value")
        context.default_map[name] = values if options[name].multiple else values[0]


def _limit_options(command: Callable[..., None]) -> Callable[..., None]:
    for limit in reversed(dataclasses.fields(Limits)):
        kind = click.IntRange(1) if limit.type is int else click.FloatRange(0, min_open=True)
        flag = "--" + limit.name.replace("_", "-")
        command = option(flag, type=kind, default=limit.default, metavar="N", **limit.metadata)(
            command
        )
    return command


@click.command()
@option("--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="For gRPC.")
@option("--metrics-listen", default="127.0.0.1:9464", metavar="HOST:PORT", help="For Prometheus.")
@option(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Where models are kept.",
    show_default="./sedem-data",
)
@option("--ephemeral", is_flag=True, help="Use a temporary folder, and delete it on stopping.")
@option("--preset", default="default", metavar="default|accurate|paper", help="For new models.")
@option("--stem", metavar="NAME", help="The image stem of new models, such as resnet18.")
@option("--allow-stem", multiple=True, metavar="NAME", help="Another stem that callers may pick.")
@option("--set", multiple=True, metavar="KEY=VALUE", help="A setting of new models.")
@option("--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Where models run.")
@option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="For each tensor operation.",
    show_default="half the cores",
)
@option(
    "--config",
    type=FILE,
    is_eager=True,
    expose_value=False,
    callback=_read_config,
    help="A TOML file of these options.",
)
@option("--token-file", type=FILE, help="One token a line; add 'read-only' after one to limit it.")
@option("--allow-anonymous", is_flag=True, help="Listen beyond loopback with no token file.")
@option("--tls-cert", type=FILE, help="The daemon's certificate chain, in PEM.")
@option("--tls-key", type=FILE, help="Its private key.")
@option("--tls-client-ca", type=FILE, help="Admit only clients whose certificate this signed.")
@option("--log-format", type=click.Choice(["text", "json"]), default="text")
@_limit_options
def serve(**options: Any) -> None:
    """Run the daemon.

    Every option is also an environment variable (SEDEM_LISTEN and so on) and a key of the
    --config file. A flag overrides the variable, and the variable the file.
    """
    listen, metrics_listen = map(Address.parse, (options["listen"], options["metrics_listen"]))
    if options["ephemeral"] and options["data_dir"]:
        raise InvalidInput("--ephemeral and --data-dir exclude each other")
    if not (options["token_file"] or options["allow_anonymous"] or listen.is_loopback()):
        raise InvalidInput(
            f"anyone who can reach {listen} could change or delete every model; "
            "give --token-file, or --allow-anonymous if that is meant"
        )
    tokens = Tokens(read_token_file(options["token_file"]) if options["token_file"] else {})
    tls, overrides = _tls(options), _overrides(options)

    # Importing torch takes seconds, in which there is nothing to drain.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # What it makes lives for ever. Searching it for garbage would slow the start, and later stop
    # every thread for a tenth of a second at a time.
    gc.disable()
    from sedem_stream.runtime.catalogue import Catalogue
    from sedem_stream.service import daemon
    from sedem_stream.service.logs import configure_logging

    gc.freeze()
    gc.enable()
    configure_logging(as_json=options["log_format"] == "json")
    config = daemon.Config(
        listen=listen,
        metrics_listen=metrics_listen,
        data_dir=None if options["ephemeral"] else options["data_dir"] or Path("sedem-data"),
        device=options["device"],
        threads=options["threads"],
        catalogue=Catalogue(options["preset"], overrides, options["allow_stem"]),
        limits=Limits(**{limit.name: options[limit.name] for limit in dataclasses.fields(Limits)}),
        tokens=tokens,
        tls=tls,
    )
    asyncio.run(daemon.serve(config))


def _tls(options: dict[str, Any]) -> ServerTLS | None:
    certificate, key, client_ca = options["tls_cert"], options["tls_key"], options["tls_client_ca"]
    if certificate and key:
        return ServerTLS(certificate, key, client_ca)
    if certificate or key or client_ca:
        raise InvalidInput("TLS needs both --tls-cert and --tls-key")
    return None


def _overrides(options: dict[str, Any]) -> dict[str, Any]:
    overrides = dict(click.get_current_context().meta.get(_FILE_SETTINGS, {}))
    for assignment in options["set"]:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InvalidInput(f"--set takes KEY=VALUE, not {assignment!r}")
        try:
            overrides[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            overrides[key.strip()] = text.strip()
    return overrides | ({"stem": options["stem"]} if options["stem"] else {})
