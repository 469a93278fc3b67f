"""A small text model for each of many customers, in one daemon with its default options.

python -m benchmarks.many_models [--models 1000] [--in-use 200] [-- OPTIONS OF SERVE]

It teaches each model ten texts, restarts the daemon, and asks every model. Starts are compared in
CPU time. A cold answer is timed both ways, since the clock also counts what else the machine does.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import click
import psutil

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.scraping import scrape
from sedem_stream.bench.usage import cpu_seconds, peak_megabytes
from tests.reliability.fleet import eventually
from tests.reliability.workload import folder_bytes, metric

TEXTS = {
    "billing": ["I was charged twice", "Please send the invoice", "Refund my payment"],
    "login": ["My password is refused", "I cannot sign in", "Unlock my account"],
    "shipping": ["My parcel is late", "The courier never came", "Track my order", "Where is it?"],
}
CALLERS = 32
# So many models are asked one by one, and timed. The others are asked by all callers at once.
TIMED = 100
# The targets.
MOST_MEGABYTES, MOST_MEGABYTES_IN_USE, MOST_THREADS = 2000, 1800, 100
MOST_START_RATIO, MOST_COLD_SECONDS = 1.5, 1.0


@dataclass
class Report:
    megabytes_in_use: float = 0.0
    """At the peak, while the first models are taught and asked."""
    megabytes: float = 0.0
    threads: int = 0
    empty_start: float = 0.0
    full_start: float = 0.0
    listing_seconds: float = 0.0
    warming_seconds: float = 0.0
    """In CPU time, from the start until the first model and its encoder are in memory."""
    cold_seconds: list[float] = field(default_factory=list)
    cold_cpu_seconds: list[float] = field(default_factory=list)
    loaded: int = 0
    series: int = 0
    disk_megabytes: float = 0.0
    wrong_answers: int = 0


class Customers:
    """Each has labels of its own, so an answer from another's model would show."""

    def __init__(self, daemon: DaemonProcess, report: Report) -> None:
        self._daemon, self._report = daemon, report

    def teach(self, name: str) -> None:
        texts = [f"{text} ({name})" for each in TEXTS.values() for text in each]
        labels = [f"{name} {label}" for label, each in TEXTS.items() for _ in each]
        with Client(self._daemon.address, name) as client:
            client.learn(texts, labels)

    def ask(self, name: str) -> None:
        with Client(self._daemon.address, name) as client:
            answers = client.predict(["You have charged me twice"]).labels
        if answers != [f"{name} billing"]:
            self._report.wrong_answers += 1

    def all_at_once(self, job: Callable[[str], None], names: Sequence[str]) -> None:
        report, process = self._report, psutil.Process(self._daemon.pid)
        with ThreadPoolExecutor(CALLERS) as callers:
            for _ in callers.map(job, names):
                report.threads = max(report.threads, process.num_threads())
        report.megabytes = max(report.megabytes, peak_megabytes(process.pid))


def run(models: int, in_use: int, *options: object) -> Report:
    report, names = Report(), [f"customer-{number:04}" for number in range(models)]
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder, *options) as daemon,
    ):
        report.empty_start = cpu_seconds(daemon.pid)
        customers = Customers(daemon, report)
        for job in (customers.teach, customers.ask, customers.ask):
            customers.all_at_once(job, names[:in_use])
        report.megabytes_in_use = report.megabytes
        customers.all_at_once(customers.teach, names[in_use:])

        daemon.stop()
        report.disk_megabytes = folder_bytes(Path(folder)) / 1e6
        report.full_start = cpu_seconds(daemon.start().pid)
        _ask_after_a_restart(daemon, customers, names, report)
    return report


def _ask_after_a_restart(
    daemon: DaemonProcess, customers: Customers, names: list[str], report: Report
) -> None:
    with Client(daemon.address) as client:
        began = time.monotonic()
        listed = client.list_models()
        report.listing_seconds = time.monotonic() - began
    if [(each.name, each.samples_held) for each in listed] != [(name, 10) for name in names]:
        raise click.ClickException("the daemon lists other models than it was taught")
    eventually(lambda: daemon.events("model loaded"), pause=0.2)
    report.warming_seconds = cpu_seconds(daemon.pid) - report.full_start

    for name in names[:TIMED]:
        began, spent = time.monotonic(), cpu_seconds(daemon.pid)
        customers.ask(name)
        report.cold_seconds.append(time.monotonic() - began)
        report.cold_cpu_seconds.append(cpu_seconds(daemon.pid) - spent)
    customers.all_at_once(customers.ask, names[TIMED:])
    report.loaded = int(metric(daemon.metrics_url, "sedem_models_loaded") or 0)
    report.series = len(list(scrape(daemon.metrics_url)))


@click.command(help=__doc__)
@click.option("--models", default=1000, type=click.IntRange(1))
@click.option("--in-use", default=200, type=click.IntRange(1))
@click.argument("options", nargs=-1)
def main(models: int, in_use: int, options: tuple[str, ...]) -> None:
    report = run(models, in_use, *options)
    rows = [
        (f"Peak MB, with {in_use} models in use", report.megabytes_in_use, MOST_MEGABYTES_IN_USE),
        (f"Peak MB, with {models} models", report.megabytes, MOST_MEGABYTES),
        ("Threads", report.threads, MOST_THREADS),
        ("Start, over an empty one", report.full_start / report.empty_start, MOST_START_RATIO),
        ("Slowest cold answer, s", max(report.cold_seconds), MOST_COLD_SECONDS),
        ("Wrong answers", report.wrong_answers, 0),
    ]
    click.echo("| Figure | Measured | At most |\n|---|--:|--:|")
    for name, measured, target in rows:
        click.echo(f"| {name} | {measured:.4g} | {target} |")
    click.echo(
        f"\nThe start took {report.full_start:.1f} CPU s, and an empty one {report.empty_start:.1f}"
        f". The first list took {report.listing_seconds:.1f} s, and the encoder was ready after "
        f"{report.warming_seconds:.1f} CPU s more.\n"
        f"A cold answer's median was {median(report.cold_seconds):.3f} s. In CPU time it was "
        f"{median(report.cold_cpu_seconds):.2f} s, and {max(report.cold_cpu_seconds):.2f} at most."
        f"\n{report.loaded} models were in memory at the end, with {report.series} series in the "
        f"metrics. The folder has {report.disk_megabytes:.0f} MB."
    )
    raise SystemExit(any(measured > target for _, measured, target in rows))


if __name__ == "__main__":
    main()
