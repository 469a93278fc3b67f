"""All that a user's program can depend on, read from the code and from running daemons.

At a release: python -m tests.released.surface > tests/released/VERSION.yaml
"""

import dataclasses
import inspect
import tempfile
import textwrap
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import click
import grpc
import numpy as np
from google.protobuf import descriptor_pb2
from grpc_health.v1 import health_pb2
from open_inference.grpc import protocol as open_inference

import sedem_client
from sedem_client.v1 import sedem_pb2
from sedem_stream import errors
from sedem_stream.bench.scraping import scrape
from sedem_stream.cli import main
from sedem_stream.learner import PRESETS
from sedem_stream.service.process import DaemonProcess
from sedem_stream.settings import CHOICES

Field = descriptor_pb2.FieldDescriptorProto

HEADER = """\
# What this release offered. A later one may add to it, and remove nothing. Beside a flag is its
# variable, beside an argument its position, and beside a proto field its number and type.
"""
RAY_APPLICATION = "sedem_stream.on_ray.deployment:application"
RAY_PATHS = [
    RAY_APPLICATION,
    "sedem_stream.on_ray.deployment:SedemReplica",
    "sedem_stream.on_ray.proxy:add_services",
]
DUNDERS = {"__init__", "__enter__", "__exit__", "__aenter__", "__aexit__"}


def surface():
    """Sections of names, each with a list of its parts."""
    with tempfile.TemporaryDirectory() as folder:
        return {
            "commands": dict(commands("sedem", main)),
            "learner": {
                "presets": list(PRESETS),
                "settings": [each.name for each in CHOICES],
            },
            "python": dict(python_names()),
            "proto": dict(proto()),
            "ray": ray(Path(folder)),
            **served(Path(folder, "published")),
        }


def commands(name, command):
    words, arguments = [], 0
    for each in command.params:
        if isinstance(each, click.Argument):
            arguments += 1
            words.append(f"ARGUMENT{arguments}")
        else:
            flags = each.opts + each.secondary_opts
            words += [f"{flag} {each.envvar or ''}".strip() for flag in flags]
    yield name, words
    if isinstance(command, click.Group):
        context = click.Context(command)
        for child in command.list_commands(context):
            yield from commands(f"{name} {child}", command.get_command(context, child))


def python_names():
    for module in map(import_module, ("sedem_client", "sedem_stream")):
        yield module.__name__, list(module.__all__)
        for name in module.__all__:
            if inspect.isclass(exported := getattr(module, name)):
                yield from members(name, exported)
    for name, error in vars(errors).items():
        if inspect.isclass(error):
            yield f"sedem_stream.errors.{name}", [base.__name__ for base in error.__mro__[1:-2]]


def members(name, kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("sedem_")]
    names = {each for base in ours for each in vars(base)}
    attributes = set(vars(example(kind))) if example(kind) else set()
    if dataclasses.is_dataclass(kind):
        attributes |= {each.name for each in dataclasses.fields(kind)}
        # Users read results, and build only this.
        names -= set() if kind is sedem_client.TLS else {"__init__"}
    methods = {}
    for each in sorted(names):
        if each in DUNDERS or not each.startswith("_"):
            if inspect.isroutine(member := getattr(kind, each)):
                methods[f"{name}.{each}"] = parameters(member)
            else:
                attributes.add(each)
    yield name, sorted(each for each in attributes if not each.startswith("_"))
    yield from methods.items()


def example(kind):
    """An instance, of the classes that set public attributes in `__init__`."""
    if kind is sedem_client.SedemError:
        return kind(grpc.StatusCode.UNKNOWN, "")
    if kind is sedem_client.Client:
        with kind() as unconnected:
            return unconnected
    return None


def parameters(function):
    found = inspect.signature(function).parameters.values()
    words = []
    for position, each in enumerate(each for each in found if each.name != "self"):
        if each.kind is each.KEYWORD_ONLY:
            words.append(each.name)
        elif each.kind is each.VAR_KEYWORD:
            words.append("KEYWORDS")
        elif each.kind is not each.VAR_POSITIONAL:
            words.append(f"{each.name} {position}")
    return words


def proto():
    def short(type_name):
        return type_name.removeprefix(f".{file.package}.")

    def field(each):
        kind = short(each.type_name) or Field.Type.Name(each.type).removeprefix("TYPE_").lower()
        label = "repeated " * (each.label == Field.LABEL_REPEATED)
        return f"{each.name} {each.number} {label}{'optional ' * each.proto3_optional}{kind}"

    def types(prefix, messages, enums):
        for enum in enums:
            yield prefix + enum.name, [f"{each.name} {each.number}" for each in enum.value]
        for message in messages:
            name = prefix + message.name
            yield name, [field(each) for each in message.field]
            yield from types(f"{name}.", message.nested_type, message.enum_type)

    def rpc(each):
        request = "stream " * each.client_streaming + short(each.input_type)
        return f"{each.name} {request} {'stream ' * each.server_streaming}{short(each.output_type)}"

    file = descriptor_pb2.FileDescriptorProto.FromString(sedem_pb2.DESCRIPTOR.serialized_pb)
    for service in file.service:
        yield f"{file.package}.{service.name}", [rpc(each) for each in service.method]
    yield from types("", file.message_type, file.enum_type)


def ray(folder):
    """The arguments are those of `sedem serve`'s options that the application accepts."""
    (tokens := folder / "tokens").write_text("secret")
    needed = {"follow": str(folder), "token-file": str(tokens)}
    examples = {"allow-anonymous": True, "device": "cpu", **needed}
    found = {"import paths": [], "arguments": []}
    for path in RAY_PATHS:
        with suppress(ImportError, AttributeError):
            resolve_name(path)
            found["import paths"].append(path)
    for option in main.get_command(click.Context(main), "serve").params:
        name = option.opts[0].removeprefix("--")
        with suppress(errors.InvalidInput):
            resolve_name(RAY_APPLICATION)(needed | {name: examples.get(name, 1)})
            found["arguments"].append(name)
    return found


def served(url):
    labels = np.arange(4).repeat(400)
    x = 5 * np.eye(4)[labels] + np.random.default_rng(0).normal(size=(len(labels), 4))
    small = "--set", "buffer_capacity=64", "--set", "fourier_features=64"
    with DaemonProcess("--publish", url, "--publish-interval", 0.1, *small) as writer:
        # Enough for a second expert: a figure not yet measured is absent.
        with sedem_client.Client(writer.address) as client:
            client.learn(x, labels)
            client.predict(x[:1])
        with DaemonProcess("--follow", url) as replica:
            with sedem_client.Client(replica.address) as client:
                client.predict(x[:1])
            found = {"writer metrics": metrics(writer), "replica metrics": metrics(replica)}
        return found | {"rpcs answered": dict(answered(writer.address))}


def metrics(daemon):
    samples = scrape(daemon.metrics_url)
    ours = [each for each in samples if each.name.startswith("sedem_")]
    return dict(sorted((each.name, sorted(each.labels)) for each in ours))


def answered(address):
    def is_implemented(service, method):
        # On the wire, every call is a stream, and every message may be empty.
        call = channel.stream_stream(f"/{service}/{method}")(iter([b""]))
        try:
            next(call, None)
        except grpc.RpcError as error:
            return error.code() is not grpc.StatusCode.UNIMPLEMENTED
        call.cancel()
        return True

    services = {
        service.full_name: list(service.methods_by_name)
        for module in (sedem_pb2, open_inference, health_pb2)
        for service in module.DESCRIPTOR.services_by_name.values()
    }
    services["grpc.reflection.v1alpha.ServerReflection"] = ["ServerReflectionInfo"]
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        for service, methods in services.items():
            yield service, [each for each in methods if is_implemented(service, each)]


def as_yaml(sections):
    """PyYAML would break lines in the middle of a part."""
    for section, names in sections.items():
        yield f"\n{section}:"
        for name, parts in names.items():
            line = f"  {name}: [{', '.join(part.replace(' ', '~') for part in parts)}]"
            lines = textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False)
            yield lines.replace("~", " ")


if __name__ == "__main__":
    print(HEADER + "\n".join(as_yaml(surface())))
