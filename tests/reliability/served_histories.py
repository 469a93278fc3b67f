"""Random histories on a daemon process, over gRPC, with real kills and restored backups.

python -m tests.reliability.served_histories [--histories 100]

A start takes seconds, so many histories run side by side as the models of one daemon, which has
memory for only half of them. It is killed while they write, rebuild and leave memory, and their
clients send again. After each step, a model's export must equal, bit for bit, a learner that was
given only the writes that count, and so must its answers.
"""

import random
import shutil
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from grpc import StatusCode

from sedem_client import Client, SedemError
from sedem_client.batch import INPUT, Array
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.learner import preset
from sedem_stream.runtime.requests import Action, Delete, Relabel, Undo
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.checkpoint import Checkpoint
from tests.reliability.crashes import on_quiet_ports
from tests.reliability.edits import TINY, Edits
from tests.reliability.ledger import found_in
from tests.reliability.reference import Rebuilt, Reference, RolledBack, Step
from tests.reliability.workload import draw

STEPS = 20
KILLS = 4
SETTINGS = TINY | {"tree_rounds": 2}
# Checkpoints come so often that rebuilds start from them, and kills land in them.
OPTIONS = ("--max-replay-seconds=0.02", *(f"--set={name}={SETTINGS[name]}" for name in SETTINGS))
QUERIES, _ = draw(range(3), 8, np.random.default_rng(0))
# An answer takes a fit, which costs as much as the rest of a step.
ASKED_SHARE = 0.3


class NamedCheckpoint(NamedTuple):
    """A checkpoint: the steps before it, and the ids of its samples."""

    steps: int
    ids: frozenset[str]


class History:
    def __init__(self, client: Client, folder: Path, seed: int) -> None:
        self.seed = seed
        self.taken: list[str] = []
        self.steps: list[tuple[Step, str]] = []
        """The acknowledged steps, each with its source."""
        self.checkpoints: dict[str, NamedCheckpoint] = {}
        self._client = client
        self._folder = folder
        self._random = random.Random(seed)
        self._reference = Reference(preset(**SETTINGS))
        self._edits = Edits(self._reference, self._random)

    def take_a_step(self) -> None:
        steps = [self.write] * 3
        if self.steps:
            steps += [self.name_a_checkpoint]
        if self.checkpoints:
            steps += [self.roll_back] * 2
        if self._reference.samples:
            steps += [self.teach_again, self.relabel, self.undo, self.erase] * 2
        step = self._random.choice(steps)
        self.taken.append(step.__name__)
        step()
        self._client.delete(["none"])  # Naming no sample, it only waits for a rebuild that is due.

    def write(self) -> None:
        for action in self._edits.writes():
            self._send(action)

    def teach_again(self) -> None:
        self._send(self._edits.replacement())

    def relabel(self) -> None:
        self._send(self._edits.relabel())

    def undo(self) -> None:
        self._send(self._edits.undo())

    def erase(self) -> None:
        self._send(self._edits.delete())

    def name_a_checkpoint(self) -> None:
        name = f"step-{len(self.taken)}"
        try:
            self._client.create_checkpoint(name)
        except SedemError as error:
            # A kill may lose the reply, and the call then comes again.
            if error.code != StatusCode.ALREADY_EXISTS:
                raise
        self.checkpoints[name] = NamedCheckpoint(
            len(self.steps), frozenset(self._reference.samples)
        )

    def roll_back(self) -> None:
        name = self._random.choice(list(self.checkpoints))
        self._client.rollback(name)
        steps, ids = self.checkpoints[name]
        is_edit = not self._reference.erased.isdisjoint(ids)
        self.steps.append((RolledBack(steps, is_edit), ""))

    def check(self) -> None:
        client = self._client
        reference = self._reference
        reference.follow(self.steps)
        labels = {id_: held.label for id_, held in reference.samples.items()}
        assert {s.id: s.label for s in client.samples(1000)} == labels, "it lists other samples"

        # A forget leaves its trace until a rebuild, which an edit that changes nothing may bring.
        exported = self._exported()
        if not (reference.state and exported.state.is_same_as(reference.state.state)):
            self.steps.append((Rebuilt(), ""))
            reference.follow(self.steps)
        assert reference.state and reference.learner
        assert exported.state.is_same_as(reference.state.state), "it is not what its writes make"

        if labels and self._random.random() < ASKED_SHARE:
            theirs = reference.learner.snapshot().predict(QUERIES, top_k=3).top_probabilities
            ours = client.predict(QUERIES, top_k=3).top_probabilities
            assert np.array_equal(ours, theirs), "it gives other answers"

        parts = (each for each in self._folder.iterdir() if each.name != "named")
        traces = [part.name for part in parts if found_in(part, reference.erased)]
        assert not traces, f"{traces} hold an erased sample"

    def _exported(self) -> Checkpoint:
        with tempfile.TemporaryDirectory() as folder:
            self._client.create_checkpoint("now")
            path = Path(folder, "now")
            self._client.export_checkpoint("now", path)
            self._client.delete_checkpoint("now")
            return Checkpoint.read(path)

    def _send(self, action: Action) -> None:
        source = "" if isinstance(action, Undo | Delete) else self._edits.source()
        try:
            self._call(action, source)
        except SedemError as error:
            # The label or the source may be unknown.
            if error.code != StatusCode.NOT_FOUND:
                raise
        else:
            self.steps.append((action, source))

    def _call(self, action: Action, source: str) -> None:
        client = self._client
        match action:
            case Learn(samples, labels, ids):
                vectors = samples.fields[INPUT]
                assert isinstance(vectors, Array)
                client.learn(vectors.values, labels, ids=ids, source=source)
            case Relabel(ids, labels):
                client.relabel(ids, labels, source=source)
            case Forget(label):
                client.forget(label, source=source)
            case Rename(label, new_label):
                client.rename(label, new_label, source=source)
            case Undo(undone):
                client.undo(undone)
            case Delete(ids):
                client.delete(ids)


class HistoryGroup:
    """The histories of one daemon. One that fails is reported, and takes no further step."""

    def __init__(self, daemon: DaemonProcess, data: Path, histories: list[History]) -> None:
        self.failures: list[str] = []
        self.events = Counter[str]()
        self._daemon = daemon
        self._data = data
        self._histories = histories
        self._random = random.Random(histories[0].seed)
        self._saved: dict[History, tuple[list[tuple[Step, str]], dict[str, NamedCheckpoint]]] = {}

    def run(self, steps: int, kills: int) -> None:
        killed = self._random.sample(range(1, steps), kills)
        backed_up, restored = sorted(self._random.sample(range(1, steps), 2))
        for step in range(steps):
            self._step(is_killed=step in killed)
            if step == backed_up:
                self._back_up()
            if step == restored:
                self._restore()
            for history in list(self._histories):
                try:
                    history.check()
                except (AssertionError, SedemError) as error:
                    self._fail(history, error)
        self._count_evictions()

    def _step(self, *, is_killed: bool) -> None:
        with ThreadPoolExecutor(len(self._histories) or 1) as pool:
            calls = {pool.submit(each.take_a_step): each for each in self._histories}
            if is_killed:
                finished = self._random.randint(0, len(calls) // 2)
                while sum(call.done() for call in calls) < finished:
                    time.sleep(0.005)
                time.sleep(self._random.uniform(0, 0.1))
                self._daemon.kill()
                rebuilds = self._data.glob("models/*/.staging-*/log.sqlite")
                self.events["kills"] += 1
                self.events["rebuilds killed"] += len(list(rebuilds))
                self.events["steps killed"] += sum(not call.done() for call in calls)
                self._start_again()
            wait(calls)
        for call, history in calls.items():
            self.events[history.taken[-1]] += 1
            if error := call.exception():
                self._fail(history, error)

    def _back_up(self) -> None:
        self._daemon.stop()
        shutil.copytree(self._data, self._data.with_name("backup"))
        self._saved = {
            each: (each.steps.copy(), each.checkpoints.copy()) for each in self._histories
        }
        self._start_again()

    def _restore(self) -> None:
        self._daemon.kill()
        shutil.rmtree(self._data)
        self._data.with_name("backup").rename(self._data)
        for history in self._histories:
            history.steps, history.checkpoints = self._saved[history]
            history.taken.append("restore")
        self.events["restores"] += 1
        self._start_again()

    def _start_again(self) -> None:
        self._count_evictions()
        self._daemon.start()

    def _count_evictions(self) -> None:
        self.events["evictions"] += len(self._daemon.events("model unloaded"))

    def _fail(self, history: History, error: BaseException) -> None:
        self._histories.remove(history)
        self.failures.append(f"{error!r} in seed {history.seed}: {' '.join(history.taken)}")


def run(seeds: range, steps: int = STEPS, kills: int = KILLS) -> HistoryGroup:
    with ExitStack() as stack:
        data = Path(stack.enter_context(tempfile.TemporaryDirectory()), "data")
        budget = f"--max-loaded-models={max(len(seeds) // 2, 1)}"
        daemon = DaemonProcess("--data-dir", data, budget, *OPTIONS)
        stack.enter_context(on_quiet_ports(daemon))
        histories = []
        for seed in seeds:
            client = stack.enter_context(Client(daemon.address, f"seed-{seed}", retry_for=600))
            histories.append(History(client, data / "models" / f"seed-{seed}", seed))
        group = HistoryGroup(daemon, data, histories)
        group.run(steps, kills)
    return group


@click.command()
@click.option("--histories", default=100)
@click.option("--side-by-side", default=25, help="The histories that share a daemon.")
@click.option("--seed", default=0, help="The first history's seed.")
def main(histories: int, side_by_side: int, seed: int) -> None:
    seeds = range(seed, seed + histories)
    events = Counter[str]()
    failures = 0
    for start in range(0, histories, side_by_side):
        group = run(seeds[start : start + side_by_side])
        for failure in group.failures:
            click.echo(failure)
        events += group.events
        failures += len(group.failures)
    click.echo(f"{failures} of {histories} histories failed. They took: {dict(events)}")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
