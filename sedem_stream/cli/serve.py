"""`sedem serve`."""

import asyncio
import dataclasses
import gc
import math
import re
import signal
import sys
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sedem_client.sizes import parse_size
from sedem_stream.cli.options import FILE, option
from sedem_stream.errors import InvalidInput
from sedem_stream.extras import require_extra
from sedem_stream.runtime.limits import Limits
from sedem_stream.service import logs
from sedem_stream.service.listening import Address, ServerTLS
from sedem_stream.service.token_file import TokenFile
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.published.location import Location

_FILE_SETTINGS = "sedem.settings"
_WRITERS_OPTIONS = ("data_dir", "preset", "stem", "text_stem", "allow_stem", "set", "history")


class _Range(click.FloatRange):
    """NaN is outside no range, and would turn off whatever is compared with it."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("it must be a number", param, ctx)
        return number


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
        kind = click.IntRange(1) if limit.type is int else _Range(0, min_open=True)
        flag = "--" + limit.name.replace("_", "-")
        command = option(flag, type=kind, default=limit.default, metavar="N", **limit.metadata)(
            command
        )
    return command


@click.command()
@option("--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="For gRPC.")
@option("--metrics-listen", default="127.0.0.1:9464", metavar="HOST:PORT", help="For Prometheus.")
@option("--http-listen", metavar="HOST:PORT", help="For JSON over HTTP, and the console.")
@option("--http-allow-host", multiple=True, metavar="NAME", help="A host name that it answers to.")
@option(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Where models are kept.",
    show_default="./sedem-data",
)
@option("--ephemeral", is_flag=True, help="Use a temporary folder, and delete it on stopping.")
@option("--preset", default="default", metavar="default|accurate|paper", help="For new models.")
@option("--stem", metavar="NAME", help="The image stem of new models, such as resnet18.")
@option("--text-stem", metavar="NAME", help="Their text stem: a sentence encoder, or ngrams.")
@option("--allow-stem", multiple=True, metavar="NAME", help="Another stem that callers may pick.")
@option("--set", multiple=True, metavar="KEY=VALUE", help="A setting of new models.")
@option(
    "--history",
    type=parse_size,
    default="2GiB",
    metavar="SIZE",
    help="How much of its stream a new model keeps, to relabel, delete and rebuild. 0 keeps none.",
)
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
@option("--token-file", type=FILE, help="Lines of: TOKEN [read-only] [models=acme-*,shared].")
@option("--allow-anonymous", is_flag=True, help="Listen beyond loopback with no token file.")
@option("--tls-cert", type=FILE, help="The daemon's certificate chain, in PEM.")
@option("--tls-key", type=FILE, help="Its private key.")
@option("--tls-client-ca", type=FILE, help="Admit only clients whose certificate this signed.")
@option("--publish", metavar="URL", help="Publish snapshots to this folder or object store.")
@option(
    "--publish-interval",
    type=_Range(0.05, 86_400),
    default=10.0,
    metavar="SECONDS",
    help="Between publications.",
)
@option("--follow", metavar="URL", help="Be a read-only replica of the writer that publishes here.")
@option(
    "--ray",
    is_flag=False,
    flag_value="local",
    metavar="[ADDRESS]",
    help="With --follow: run replicas on Ray Serve, on this machine or on that cluster.",
)
@option("--replicas", default="2:32", metavar="MIN[:MAX]", help="With --ray: autoscaling's bounds.")
@option("--log-format", type=click.Choice(["text", "json"]), default="text")
@_limit_options
def serve(**options: Any) -> None:
    """Run the daemon.

    Every option is also an environment variable (SEDEM_LISTEN and so on) and a key of the
    --config file. A flag overrides the variable, and the variable the file.
    """
    listen, metrics_listen = map(Address.parse, (options["listen"], options["metrics_listen"]))
    http_listen = Address.parse(options["http_listen"]) if options["http_listen"] else None
    if options["ephemeral"] and options["data_dir"]:
        raise InvalidInput("--ephemeral and --data-dir exclude each other")
    _refuse_idle_flags(options)
    if not (options["token_file"] or options["allow_anonymous"]):
        _require_loopback(options, [listen, None if options["ray"] else http_listen])
    token_file = TokenFile(options["token_file"]) if options["token_file"] else None
    tls, overrides = _tls(options), _overrides(options)
    limits = Limits(**{limit.name: options[limit.name] for limit in dataclasses.fields(Limits)})
    publish, follow = _locations(options)
    logs.configure_logging(as_json=options["log_format"] == "json")
    if options["ray"]:
        _serve_on_ray(options, follow, listen, metrics_listen, token_file, limits)
        return

    # Importing torch takes seconds, in which there is nothing to drain.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # What it makes lives for ever. Searching it for garbage would slow the start, and later stop
    # every thread for a tenth of a second at a time.
    gc.disable()
    from sedem_stream.runtime.catalogue import Catalogue
    from sedem_stream.service import daemon

    gc.freeze()
    gc.enable()
    config = daemon.Config(
        listen=listen,
        metrics_listen=metrics_listen,
        http_listen=http_listen,
        http_hosts=options["http_allow_host"],
        data_dir=None if options["ephemeral"] else options["data_dir"] or Path("sedem-data"),
        device=options["device"],
        threads=options["threads"],
        catalogue=Catalogue(
            options["preset"], overrides, options["allow_stem"], options["history"]
        ),
        limits=limits,
        tokens=Tokens(token_file),
        tls=tls,
        publish=publish,
        publish_interval=options["publish_interval"],
        follow=follow,
    )
    asyncio.run(daemon.serve(config))


def _require_loopback(options: dict[str, Any], addresses: list[Address | None]) -> None:
    # A cluster's proxies listen on every interface.
    on_cluster = options["ray"] not in (None, "local")
    exposed = (each for each in addresses if each and not each.is_loopback())
    if where := "the cluster" if on_cluster else next(exposed, None):
        harm = "query" if options["follow"] else "change or delete"
        raise InvalidInput(
            f"anyone who can reach {where} could {harm} every model; "
            "give --token-file, or --allow-anonymous if that is meant"
        )


def _refuse_idle_flags(options: dict[str, Any]) -> None:
    """Only flags, since a writer and its replicas may share their variables or their file."""
    idle = {name: "on a replica" for name in _WRITERS_OPTIONS if options["follow"]}
    needs = {"publish_interval": "publish", "replicas": "ray", "http_allow_host": "http_listen"}
    for name, needed in needs.items():
        if not options[needed]:
            idle[name] = f"without --{needed.replace('_', '-')}"
    if options["ray"]:
        idle["http_listen"] = "with --ray, whose replicas speak only gRPC"
    for name, where in idle.items():
        if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise InvalidInput(f"--{name.replace('_', '-')} does nothing {where}")


def _locations(options: dict[str, Any]) -> tuple[Location | None, Location | None]:
    publish, follow = options["publish"], options["follow"]
    if "" in (publish, follow):
        raise InvalidInput("the URL of --publish or --follow is empty")
    if publish and follow:
        raise InvalidInput("--publish is for a writer, and --follow for a replica; give one")
    return Location(publish) if publish else None, Location(follow) if follow else None


def _serve_on_ray(
    options: dict[str, Any],
    follow: Location | None,
    listen: Address,
    metrics_listen: Address,
    token_file: TokenFile | None,
    limits: Limits,
) -> None:
    if not follow:
        raise InvalidInput("--ray needs --follow: Ray may run a process twice, so never a writer")
    if options["tls_cert"]:
        raise InvalidInput("Ray's gRPC proxy has no TLS; put a gateway that has in front of it")
    bounds = re.fullmatch(r"([1-9]\d*)(?::([1-9]\d*))?", options["replicas"])
    if not bounds or (fewest := int(bounds[1])) > (most := int(bounds[2] or fewest)):
        raise InvalidInput(f"--replicas takes MIN or MIN:MAX, from 1, not {options['replicas']!r}")
    require_extra("ray", "--ray")
    from sedem_stream.on_ray.launch import launch
    from sedem_stream.on_ray.recipe import Recipe
    from sedem_stream.on_ray.relay import RelayedGrants

    recipe = Recipe(
        follow=follow.url,
        tokens=RelayedGrants() if token_file else None,
        limits=limits,
        device=options["device"],
        threads=options["threads"] or Recipe.threads,
        log_as_json=options["log_format"] == "json",
        replicas=(fewest, most),
    )
    launch(recipe, options["ray"], listen, metrics_listen, token_file)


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
    return overrides | {name: options[name] for name in ("stem", "text_stem") if options[name]}
