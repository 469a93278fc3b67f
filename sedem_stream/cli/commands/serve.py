"""`sedem serve`."""

import asyncio
import dataclasses
import gc
import math
import re
import signal
import sys
from pathlib import Path
from typing import Any

import click

from sedem_client.sizes import parse_size
from sedem_stream.cli.options.common import (
    EXISTING_FILE,
    Command,
    add_options,
    env_option,
    is_on_command_line,
    log_format_option,
)
from sedem_stream.cli.options.config_file import read_config, read_settings
from sedem_stream.errors import InvalidInput
from sedem_stream.extras import require_extra
from sedem_stream.runtime.limits import Limits
from sedem_stream.service import logs
from sedem_stream.service.listening import Address, ServerTLS
from sedem_stream.service.token_file import TokenFile
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.published.location import Location

Options = dict[str, Any]

_WRITER_OPTIONS = ("data_dir", "preset", "stem", "text_stem", "allow_stem", "set", "history")
# Each option on the left has an effect only together with the one on the right.
_PREREQUISITES = {
    "publish_interval": "publish",
    "replicas": "ray",
    "http_allow_host": "http_listen",
}


class _NumberRange(click.FloatRange):
    """A range that also refuses NaN, which passes every comparison with a bound."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if math.isnan(number):
            self.fail("it must be a number", param, ctx)
        return number


def _limit_options(command: Command) -> Command:
    """Give a command an option for each field of `Limits`."""
    options = []
    for limit in dataclasses.fields(Limits):
        kind = click.IntRange(1) if limit.type is int else _NumberRange(0, min_open=True)
        attributes = {"type": kind, "default": limit.default, "metavar": "N", **limit.metadata}
        options.append(env_option(_flag(limit.name), **attributes))
    return add_options(command, options)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@click.command()
@env_option("--listen", default="127.0.0.1:50051", metavar="HOST:PORT", help="Serve gRPC here.")
@env_option(
    "--metrics-listen",
    default="127.0.0.1:9464",
    metavar="HOST:PORT",
    help="Serve metrics for Prometheus here.",
)
@env_option("--http-listen", metavar="HOST:PORT", help="Serve JSON over HTTP and the console here.")
@env_option(
    "--http-allow-host",
    multiple=True,
    metavar="NAME",
    help="Answer HTTP requests that are addressed to this host name.",
)
@env_option(
    "--data-dir",
    type=click.Path(path_type=Path),
    help="Keep the models in this folder.",
    show_default="./sedem-data",
)
@env_option("--ephemeral", is_flag=True, help="Use a temporary folder, and delete it on stopping.")
@env_option(
    "--preset",
    default="default",
    metavar="default|accurate|paper",
    help="Give new models the settings of this preset.",
)
@env_option("--stem", metavar="NAME", help="Give new models this image stem, such as resnet18.")
@env_option(
    "--text-stem",
    metavar="NAME",
    help="Give new models this text stem, which is a sentence encoder or ngrams.",
)
@env_option("--allow-stem", multiple=True, metavar="NAME", help="Let callers choose this stem too.")
@env_option("--set", multiple=True, metavar="KEY=VALUE", help="Change a setting of new models.")
@env_option(
    "--history",
    type=parse_size,
    default="2GiB",
    metavar="SIZE",
    help="Have each new model keep this much of its stream, so that it can be relabelled, deleted "
    "and rebuilt. With 0, none is kept.",
)
@env_option(
    "--device", default="auto", metavar="auto|cpu|cuda[:N]", help="Run the models on this device."
)
@env_option(
    "--threads",
    type=click.IntRange(1),
    metavar="N",
    help="Use this many threads for each tensor operation.",
    show_default="half the cores",
)
@env_option(
    "--config",
    type=EXISTING_FILE,
    is_eager=True,
    expose_value=False,
    callback=read_config,
    help="Read these options from a TOML file.",
)
@env_option(
    "--token-file",
    type=EXISTING_FILE,
    help="Admit only the tokens in this file. "
    "Each line is: TOKEN [read-only] [models=acme-*,shared].",
)
@env_option("--allow-anonymous", is_flag=True, help="Listen beyond loopback with no token file.")
@env_option("--tls-cert", type=EXISTING_FILE, help="Serve TLS with this PEM certificate chain.")
@env_option("--tls-key", type=EXISTING_FILE, help="Use this private key for --tls-cert.")
@env_option(
    "--tls-client-ca",
    type=EXISTING_FILE,
    help="Admit only the clients whose certificates this authority signed.",
)
@env_option("--publish", metavar="URL", help="Publish snapshots to this folder or object store.")
@env_option(
    "--publish-interval",
    type=_NumberRange(0.05, 86_400),
    default=10.0,
    metavar="SECONDS",
    help="Publish the models that have changed this often.",
)
@env_option(
    "--follow", metavar="URL", help="Be a read-only replica of the writer that publishes here."
)
@env_option(
    "--ray",
    is_flag=False,
    flag_value="local",
    metavar="[ADDRESS]",
    help="With --follow, run replicas on Ray Serve: on this machine, or on the cluster at ADDRESS.",
)
@env_option(
    "--replicas",
    default="2:32",
    metavar="MIN[:MAX]",
    help="With --ray, scale the number of replicas between these bounds.",
)
@log_format_option
@_limit_options
def serve(**options: Any) -> None:
    """Run the daemon.

    Every option is also an environment variable (SEDEM_LISTEN and so on) and a key of the
    --config file. A flag overrides the variable, and the variable overrides the file.
    """
    listen = Address.parse(options["listen"])
    metrics_listen = Address.parse(options["metrics_listen"])
    http_listen = Address.parse(options["http_listen"]) if options["http_listen"] else None
    if options["ephemeral"] and options["data_dir"]:
        raise InvalidInput("--ephemeral and --data-dir exclude each other")
    _refuse_flags_without_effect(options)
    if not (options["token_file"] or options["allow_anonymous"]):
        _require_loopback(options, listen, http_listen)

    token_file = TokenFile(options["token_file"]) if options["token_file"] else None
    tls = _tls(options)
    stems = {name: options[name] for name in ("stem", "text_stem") if options[name]}
    settings = read_settings(options["set"]) | stems
    limits = Limits(**{limit.name: options[limit.name] for limit in dataclasses.fields(Limits)})
    publish, follow = _locations(options)
    logs.configure_logging(as_json=options["log_format"] == "json")
    if options["ray"]:
        _serve_on_ray(options, follow, listen, metrics_listen, token_file, limits)
        return

    # Importing torch takes seconds, and until then there is no call to finish before exiting.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # The imports' objects live for ever. Searching them for garbage would slow the start, and
    # later stop every thread for a tenth of a second at a time.
    gc.disable()
    from sedem_stream.runtime.hosting.catalogue import Catalogue
    from sedem_stream.service import daemon

    gc.freeze()
    gc.enable()

    data_dir = options["data_dir"] or Path("sedem-data")
    config = daemon.Config(
        listen=listen,
        metrics_listen=metrics_listen,
        http_listen=http_listen,
        http_hosts=options["http_allow_host"],
        data_dir=None if options["ephemeral"] else data_dir,
        device=options["device"],
        threads=options["threads"],
        catalogue=Catalogue(options["preset"], settings, options["allow_stem"], options["history"]),
        limits=limits,
        tokens=Tokens(token_file),
        tls=tls,
        publish=publish,
        publish_interval=options["publish_interval"],
        follow=follow,
    )
    asyncio.run(daemon.serve(config))


def _require_loopback(options: Options, listen: Address, http_listen: Address | None) -> None:
    """Refuse to serve callers on other machines, since no token is asked of them."""
    addresses = [listen]
    if http_listen and not options["ray"]:
        addresses.append(http_listen)
    exposed = [str(address) for address in addresses if not address.is_loopback()]
    # A cluster's proxies listen on every interface.
    if options["ray"] not in (None, "local"):
        exposed = ["the cluster"]
    if exposed:
        harm = "query" if options["follow"] else "change or delete"
        raise InvalidInput(
            f"anyone who can reach {exposed[0]} could {harm} every model; "
            "give --token-file, or --allow-anonymous if that is meant"
        )


def _refuse_flags_without_effect(options: Options) -> None:
    """Check flags only, since a writer and its replicas may share variables or a config file."""
    circumstances = {}
    if options["follow"]:
        circumstances = dict.fromkeys(_WRITER_OPTIONS, "on a replica")
    for name, prerequisite in _PREREQUISITES.items():
        if not options[prerequisite]:
            circumstances[name] = f"without {_flag(prerequisite)}"
    if options["ray"]:
        circumstances["http_listen"] = "with --ray, whose replicas speak only gRPC"
    for name, circumstance in circumstances.items():
        if is_on_command_line(name):
            raise InvalidInput(f"{_flag(name)} does nothing {circumstance}")


def _locations(options: Options) -> tuple[Location | None, Location | None]:
    """Return the location to publish to and the one to follow. At most one is given."""
    publish = options["publish"]
    follow = options["follow"]
    if "" in (publish, follow):
        raise InvalidInput("the URL of --publish or --follow is empty")
    if publish and follow:
        raise InvalidInput("--publish is for a writer, and --follow for a replica; give one")
    return Location(publish) if publish else None, Location(follow) if follow else None


def _tls(options: Options) -> ServerTLS | None:
    certificate = options["tls_cert"]
    key = options["tls_key"]
    client_ca = options["tls_client_ca"]
    if certificate and key:
        return ServerTLS(certificate, key, client_ca)
    if certificate or key or client_ca:
        raise InvalidInput("TLS needs both --tls-cert and --tls-key")
    return None


def _serve_on_ray(
    options: Options,
    follow: Location | None,
    listen: Address,
    metrics_listen: Address,
    token_file: TokenFile | None,
    limits: Limits,
) -> None:
    if not follow:
        raise InvalidInput(
            "--ray needs --follow: Ray may run a process twice, which is safe only for a replica"
        )
    if options["tls_cert"]:
        raise InvalidInput("Ray's gRPC proxy has no TLS; put a gateway with TLS in front of it")
    replicas = _replica_bounds(options["replicas"])
    require_extra("ray", "--ray")
    from sedem_stream.on_ray.config import ReplicaConfig
    from sedem_stream.on_ray.launch import launch
    from sedem_stream.on_ray.token_relay import RelayedGrants

    config = ReplicaConfig(
        follow=follow.url,
        tokens=RelayedGrants() if token_file else None,
        limits=limits,
        device=options["device"],
        threads=options["threads"] or ReplicaConfig.threads,
        log_as_json=options["log_format"] == "json",
        replicas=replicas,
    )
    launch(config, options["ray"], listen, metrics_listen, token_file)


def _replica_bounds(text: str) -> tuple[int, int]:
    if match := re.fullmatch(r"([1-9]\d*)(?::([1-9]\d*))?", text):
        minimum = int(match[1])
        maximum = int(match[2] or minimum)
        if minimum <= maximum:
            return minimum, maximum
    raise InvalidInput(f"--replicas takes MIN or MIN:MAX, from 1, not {text!r}")
