"""`sedem demo`."""

import signal

import click
from rich.console import Console

from sedem_stream.cli.demos.classes import watch_classes_in_turn
from sedem_stream.cli.demos.console import serve_console
from sedem_stream.cli.demos.teacher import watch_calls_fall
from sedem_stream.datasets import load

DEFAULT_DATA = "segments"


@click.command()
@click.option(
    "--data",
    help="Learn this .npz or CSV file, or download and learn mnist, cifar10 or cifar100. "
    "The default data needs no download.",
)
@click.option(
    "--console",
    "in_browser",
    is_flag=True,
    help="Leave the daemon running, with inputs to review in a browser.",
)
@click.option(
    "--teacher",
    "with_teacher",
    is_flag=True,
    help="Put the model in front of a teacher, and watch the calls to the teacher fall.",
)
def demo(data: str | None, in_browser: bool, with_teacher: bool) -> None:
    """Start a daemon and watch it learn classes in turn."""
    # SIGTERM must raise an exception, so that the daemon is stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(highlight=False)
    if in_browser and with_teacher:
        raise click.UsageError("give --console or --teacher, and not both")
    if with_teacher:
        watch_calls_fall(load(data or DEFAULT_DATA), console)
    elif in_browser:
        serve_console(data, console)
    else:
        watch_classes_in_turn(load(data or DEFAULT_DATA), console)
