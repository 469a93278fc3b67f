"""A small text model for each of many customers, in one daemon.

Each model is taught ten texts. Then the daemon is restarted, and every model is asked.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from statistics import median

from sedem_client import Client
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import Rig
from sedem_stream.bench.scraping import scrape
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.bench.usage import folder_megabytes, peak_megabytes, thread_count
from sedem_stream.errors import InvalidInput

TEXTS = {
    "billing": ["I was charged twice", "Please send the invoice", "Refund my payment"],
    "login": ["My password is refused", "I cannot sign in", "Unlock my account"],
    "shipping": ["My parcel is late", "The courier never came", "Track my order", "Where is it?"],
}
QUERY = "You have charged me twice"
MODELS = 1000
# This share of the models is used again and again before the others are made.
BUSY_SHARE = 0.2
# After the restart, this share is asked one by one, and timed. The others are asked concurrently.
TIMED_SHARE = 0.1
CALLERS = 32
MAX_THREADS = 100


@dataclass
class Report:
    busy_megabytes: float = 0.0
    """The peak of memory while only the busy models exist."""
    megabytes: float = 0.0
    threads: float = 0
    disk_megabytes: float = 0.0
    empty_start_cpu_seconds: float = 0.0
    restart_cpu_seconds: float = 0.0
    listing_seconds: float = 0.0
    cold_answer_seconds: list[float] = field(default_factory=list)
    loaded: float = 0
    """The models in memory at the end."""
    wrong_answers: int = 0


class Customers:
    """Calls for the customers. Each has labels of its own, so an answer from another's shows."""

    def __init__(self, daemon: ScratchDaemon, report: Report) -> None:
        self._daemon = daemon
        self._report = report

    def teach(self, name: str) -> None:
        texts = []
        labels = []
        for label, its_texts in TEXTS.items():
            texts += [f"{text} ({name})" for text in its_texts]
            labels += [f"{name} {label}"] * len(its_texts)
        with Client(self._daemon.address, name) as client:
            client.learn(texts, labels)

    def ask(self, name: str) -> None:
        with Client(self._daemon.address, name) as client:
            answers = client.predict([QUERY]).labels
        if answers != [f"{name} billing"]:
            self._report.wrong_answers += 1

    def concurrently(self, job: Callable[[str], None], names: Sequence[str]) -> None:
        """Do a job for each of these customers, and note the daemon's peaks."""
        report = self._report
        with ThreadPoolExecutor(CALLERS) as callers:
            for _ in callers.map(job, names):
                report.threads = max(report.threads, thread_count(self._daemon.pid))
        report.megabytes = max(report.megabytes, peak_megabytes(self._daemon.pid))


def measure(rig: Rig, text_stem: str) -> Iterator[Measurement]:
    count = rig.scaled(MODELS, 10)
    busy_count = round(BUSY_SHARE * count)
    report = run(count, busy_count, "--device", rig.device, "--text-stem", text_stem)
    what = f"{count:,} models"
    yield Measurement(f"{busy_count} models", "peak MB", report.busy_megabytes, at_most=1800)
    yield Measurement(what, "peak MB", report.megabytes, at_most=2000)
    yield Measurement(what, "threads", report.threads, at_most=MAX_THREADS)
    yield Measurement(what, "MB on disk", report.disk_megabytes)
    yield Measurement(
        f"Starting with {what}",
        "CPU s",
        report.restart_cpu_seconds,
        "Starting with none",
        report.empty_start_cpu_seconds,
        at_most=1.5,
    )
    yield Measurement("The first list of models", "s", report.listing_seconds)
    yield Measurement("A cold model's answer, median", "s", median(report.cold_answer_seconds))
    yield Measurement("  and slowest", "s", max(report.cold_answer_seconds), at_most=1)
    yield Measurement("In memory at the end", "models", report.loaded)
    yield Measurement("Wrong answers", "answers", report.wrong_answers, at_most=0)


def run(count: int, busy_count: int, *options: object) -> Report:
    """Serve `count` customers from a daemon with these options of `sedem serve`."""
    report = Report()
    names = [f"customer-{number:04}" for number in range(count)]
    with ScratchDaemon(*options) as daemon:
        report.empty_start_cpu_seconds = daemon.cpu_seconds()
        customers = Customers(daemon, report)
        for job in (customers.teach, customers.ask, customers.ask):
            customers.concurrently(job, names[:busy_count])
        report.busy_megabytes = report.megabytes
        customers.concurrently(customers.teach, names[busy_count:])

        daemon.stop()
        report.disk_megabytes = folder_megabytes(daemon.data_folder)
        daemon.start()
        report.restart_cpu_seconds = daemon.cpu_seconds()
        report.listing_seconds = _time_listing(daemon, names)
        # The daemon loads one model unasked, and the encoder with it.
        daemon.wait_for_event("model loaded")

        timed_count = max(1, round(TIMED_SHARE * count))
        for name in names[:timed_count]:
            report.cold_answer_seconds.append(wall_seconds(partial(customers.ask, name)))
        customers.concurrently(customers.ask, names[timed_count:])
        metrics = {sample.name: sample.value for sample in scrape(daemon.metrics_url)}
        report.loaded = metrics["sedem_models_loaded"]
    return report


def _time_listing(daemon: ScratchDaemon, names: list[str]) -> float:
    client = daemon.new_client()
    start = time.perf_counter()
    models = client.list_models()
    seconds = time.perf_counter() - start
    text_count = sum(map(len, TEXTS.values()))
    listed = [(model.name, model.samples_held) for model in models]
    if listed != [(name, text_count) for name in names]:
        raise InvalidInput("the daemon lists other models than it was taught")
    return seconds
