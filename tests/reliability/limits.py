"""Send requests at the documented limits, alone and combined, to a daemon with a cap on its memory.

A trial fails if the daemon dies, if health or another model's prediction waits for over a second,
or if a request gets another answer than it should.

python -m tests.reliability.limits [--mixes 10] [NAME | NAME+NAME | 4*NAME ...]
"""

import asyncio
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import click
import grpc
import psutil

from sedem_client.connection import channel_options
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability.bystander import Delays, watching

if TYPE_CHECKING:
    from tests.reliability.extremes import Call, Extreme

CAP_BYTES = 2 * 10**9
MOST_DELAY_SECONDS = 1.0
RETRY_SECONDS = 1.0
MEMORY_POLL_SECONDS = 0.005
MIX_SIZE = 4


@dataclass
class Memory:
    peak: int = 0
    has_died: bool = False


@dataclass(frozen=True)
class Trial:
    memory: Memory
    delays: Delays
    seconds: float
    codes: Counter[str]
    surprises: int
    """The requests that got another answer than they should."""

    @property
    def passed(self) -> bool:
        is_prompt = max(self.delays.health, self.delays.prediction) <= MOST_DELAY_SECONDS
        return is_prompt and not self.memory.has_died and not self.surprises

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "FAILED"
        if self.memory.has_died:
            verdict = "DIED"
        return (
            f"{verdict:6} {self.memory.peak / 1e6:5.0f} MB  health {self.delays.health:.2f} s  "
            f"prediction {self.delays.prediction:.2f} s  took {self.seconds:2.0f} s  "
            + ", ".join(f"{count} {code}" for code, count in self.codes.items())
        )


@contextmanager
def capped(daemon: DaemonProcess, cap: int) -> Iterator[Memory]:
    """Kill a daemon past a cap on resident bytes, as a container would. No rlimit does that."""
    memory = Memory()
    process = psutil.Process(daemon.pid)
    stop = threading.Event()

    def watch() -> None:
        with suppress(psutil.Error):
            while True:
                resident = process.memory_info().rss
                memory.peak = max(memory.peak, resident)
                # A process that has died has no memory.
                if resident == 0 or resident > cap:
                    break
                if stop.wait(MEMORY_POLL_SECONDS):
                    return
        memory.has_died = True
        daemon.kill()

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield memory
    finally:
        stop.set()
        thread.join()


def run(extremes: list["Extreme"], seconds: float, cap: int = CAP_BYTES) -> Trial:
    """Send requests all at once, each to a model of its own. A caller gives up after `seconds`."""
    daemon = DaemonProcess("--max-models", len(extremes) + 1)
    with daemon:
        with watching(daemon.address) as delays, capped(daemon, cap) as memory:
            began = time.monotonic()
            results = asyncio.run(_send(daemon.address, extremes, seconds, memory))
            took = time.monotonic() - began
        daemon.kill()
    surprises = sum(code not in (each.expected, "DEADLINE_EXCEEDED") for each, code in results)
    return Trial(memory, delays, took, Counter(code for _, code in results), surprises)


async def _send(
    address: str, extremes: list["Extreme"], seconds: float, memory: Memory
) -> list[tuple["Extreme", str]]:
    async def call(model: int, request: "Call") -> str:
        path, message = request
        # Every request has the model's name as its first field, and protobuf merges what is joined.
        message += pb.StatusRequest(model=f"m{model}").SerializeToString()
        give_up_at = time.monotonic() + seconds
        while not memory.has_died:
            send: Any = channels[model].unary_unary(path)
            sent = send(message, timeout=give_up_at - time.monotonic())
            code = await sent.code()
            if code is not grpc.StatusCode.UNAVAILABLE:
                return str(code.name)
            await asyncio.sleep(RETRY_SECONDS)
        return "UNAVAILABLE"

    async with AsyncExitStack() as stack:
        options = channel_options(address)
        channels = [
            await stack.enter_async_context(grpc.aio.insecure_channel(address, options))
            for _ in extremes
        ]
        for model, each in enumerate(extremes):
            for request in each.before:
                code = await call(model, request)
                if code != "OK":
                    return [(each, f"{code} while preparing")]
        sends = [(model, each) for model, each in enumerate(extremes) for _ in range(each.copies)]
        codes = await asyncio.gather(*(call(model, each.call) for model, each in sends))
        return [(each, code) for (_, each), code in zip(sends, codes, strict=True)]


def _names(trial: str) -> Iterator[str]:
    """Yield the name of each request in a trial such as `4*learn-cells+feedback`."""
    for term in trial.split("+"):
        count, _, name = term.rpartition("*")
        yield from [name] * int(count or 1)


@click.command()
@click.argument("trials", nargs=-1)
@click.option("--mixes", default=10, help="Random mixes, after each request alone and four times.")
@click.option("--seconds", default=120.0, help="How long a caller waits for its answer.")
@click.option("--seed", default=0)
def main(trials: tuple[str, ...], mixes: int, seconds: float, seed: int) -> None:
    # The import is here, since the bystander's process imports this module and needs no torch.
    from tests.reliability.extremes import EXTREMES

    names = list(EXTREMES)
    rng = random.Random(seed)
    trials = trials or (
        *names,
        *(f"{MIX_SIZE}*{name}" for name in names),
        *("+".join(rng.sample(names, MIX_SIZE)) for _ in range(mixes)),
    )
    if unknown := {name for trial in trials for name in _names(trial)} - {*names}:
        raise click.BadParameter(f"{min(unknown)} is none of {', '.join(names)}")
    built = cache(lambda name: EXTREMES[name]())
    failures = 0
    for trial in trials:
        result = run([built(name) for name in _names(trial)], seconds)
        click.echo(f"{trial:26} {result}")
        failures += not result.passed
    click.echo(f"{failures} of {len(trials)} trials failed")
    raise SystemExit(bool(failures))


if __name__ == "__main__":
    main()
