"""Random histories of writes, edits, erasures, rollbacks, evictions, backups, full disks and kills.

python -m tests.reliability.histories [--histories 2000]

After each step, the model must hold the samples of the writes that count. Unless an edit waits for
its rebuild, it must also equal, bit for bit, a learner that was given only those and never touched
a disk.
"""

import asyncio
import gc
import math
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
from structlog.testing import capture_logs

from sedem_stream.errors import NotFound
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.model import LiveModel
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import (
    Action,
    Delete,
    Filter,
    Listing,
    Origin,
    Relabel,
    Rollback,
    Undo,
)
from sedem_stream.runtime.writing import rebuilder
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.published.location import INDEX_FILE
from tests.reliability.edits import TINY, Edits
from tests.reliability.in_process_daemon import InProcessDaemon, files_up_to
from tests.reliability.reference import Rebuilt, Reference, RolledBack, Step

MODEL = "default"
STEPS = 20
# Of the steps, this share finds the model evicted, and this share is followed by any due rebuild.
EVICTED_SHARE = 0.2
REBUILT_SHARE = 0.6
CATALOGUE = Catalogue(overrides=TINY)


class Write(NamedTuple):
    origin: Origin
    step: Step
    source: str = ""
    is_logged: bool = True
    """Whether it has changed the log, and so what may be published."""


@dataclass(frozen=True)
class Expected:
    """What a data folder should hold."""

    writes: tuple[Write, ...] = ()
    """The writes acknowledged since the model was made. With none, there is no model."""
    checkpoints: tuple[str, ...] = ()


class History:
    """One random sequence of steps on one model. Each public method but `run` is a step."""

    def __init__(self, root: Path, seed: int) -> None:
        self.taken: list[str] = []
        self._random = random.Random(seed)
        self._daemon = InProcessDaemon(root, CATALOGUE, self._limits)
        self._numbers = count(1)
        self._expected = Expected()
        self._backups: dict[Path, Expected] = {}
        self._named: dict[str, int] = {}
        self._erased: set[str] = set()
        """The ids erased since the last restore, which may bring back any earlier one."""
        self._published: tuple[Write, ...] = ()
        self._published_at = 0
        self._was_deleted = False
        """Whether the folder knows of a deletion of the model since the last publication."""
        self._reference = Reference(CATALOGUE.settings())
        self._edits = Edits(self._reference, self._random)

    async def run(self) -> None:
        await self._daemon.start()
        try:
            for _ in range(STEPS):
                step = self._random.choice(self._possible_steps())
                if self._expected.writes and self._random.random() < EVICTED_SHARE:
                    self.taken.append("evict")
                    await self.evict()
                self.taken.append(step.__name__)
                await step()
                if self._expected.writes and self._random.random() < REBUILT_SHARE:
                    await self._until_exact()
                await self._check()
        finally:
            await self._daemon.close(save=False)

    async def write(self) -> None:
        await self._send(*self._edits.writes())

    async def resend(self) -> None:
        sent = [write for write in self._expected.writes if write.step != Rebuilt()]
        origin = self._random.choice(sent).origin
        receipt = await self._daemon.core.write(MODEL, self._edits.batch(), origin)
        assert receipt.duplicate, "a write was repeated"

    async def name_a_checkpoint(self) -> None:
        name = str(next(self._numbers))
        await self._daemon.core.create_checkpoint(MODEL, name)
        self._named[name] = len(self._expected.writes)
        self._expected = replace(self._expected, checkpoints=(*self._expected.checkpoints, name))

    async def teach_again(self) -> None:
        await self._send(self._edits.replacement())

    async def relabel(self) -> None:
        await self._send(self._edits.relabel())

    async def undo(self) -> None:
        await self._send(self._edits.undo())

    async def roll_back(self) -> None:
        await self._send(Rollback(self._random.choice(self._expected.checkpoints)))

    async def erase(self) -> None:
        delete = self._edits.delete()
        if self._reference.erased.isdisjoint(delete.ids):
            await self._send(delete)
            self._erased.update(delete.ids)

    async def kill_an_erasure(self) -> None:
        """Erase a sample, and kill the daemon at any sync of the rebuild or of the swap."""
        await self.erase()
        with self._daemon.copies_at_each_sync() as copies:
            await self._until_exact()
        await self._daemon.revive(self._random.choice(copies or [self._daemon.copy()]))
        await self._model.until_exact()
        await self._until_exact()

    async def evict(self) -> None:
        await self._model.evict()
        assert not self._model.writer.snapshot, "the model is still in memory"

    async def evict_under_writes(self) -> None:
        """Write while the model is leaving memory, and evict it again while the writes wait."""
        await asyncio.gather(self._model.evict(), self.write(), self._model.evict())

    async def evict_a_rebuild(self) -> None:
        """Evict a model during a rebuild whose caller has left. It must still owe that rebuild."""
        await self._until_exact()
        await self._random.choice([self.erase, self.relabel])()
        model = self._model
        head = model.writer.head
        if model.folder.history.state.is_rebuild_due:
            with patch.object(rebuilder.Rebuilder, "has_result", False):
                await model.writes.call(model.writer.when_exact)
                await self.evict()
            assert model.owes_rebuild and model.writer.head == head, "the rebuild was forgotten"

    async def kill_an_eviction(self) -> None:
        await self.write()
        with self._daemon.copies_at_each_sync() as copies:
            await self.evict()
        await self._daemon.revive(self._random.choice([*copies, self._daemon.copy()]))

    async def delete_under_a_stream(self) -> None:
        stream = self._daemon.core.open_stream()
        queued = [await stream.start(MODEL, self._edits.batch(), None) for _ in range(3)]
        await self._daemon.core.delete_model(MODEL)
        await asyncio.gather(*queued, return_exceptions=True)
        self._expected = Expected()
        self._was_deleted = True

    async def fill_the_disk(self) -> None:
        with files_up_to(self._random.randint(1, 150_000)):
            for _ in range(2):
                with suppress(StorageFailure):
                    await self._send(self._edits.batch())
            if self._random.random() < 0.5:
                await self.stop()

    async def stop(self) -> None:
        await self._daemon.close(save=True)
        await self._daemon.start()

    async def kill(self) -> None:
        await self._daemon.revive(self._daemon.copy())

    async def kill_while_saving(self) -> None:
        with self._daemon.copies_at_each_sync() as copies:
            await self._daemon.close(save=True)
        await self._daemon.start()
        await self._daemon.revive(self._random.choice(copies or [self._daemon.copy()]))

    async def kill_a_rollback(self) -> None:
        """Kill between a rollback's file and its commit. One that is an edit has no file."""
        before = self._expected
        with self._daemon.copies_at_each_sync() as copies:
            await self.roll_back()
        rolled_back = self._expected.writes[-1].step
        assert isinstance(rolled_back, RolledBack)
        if rolled_back.is_edit:
            await self.kill()
        else:
            self._expected = before
            await self._daemon.revive(self._random.choice(copies[:2]))

    async def damage(self) -> None:
        """Kill the daemon, and ruin its latest checkpoint if there is an earlier one."""
        folder = self._model.folder
        copy = self._daemon.copy()
        positions = folder.automatic_positions()
        if len(positions) > 1:
            latest = folder.automatic(positions[0]).relative_to(self._daemon.path)
            (copy / latest).write_bytes(b"torn")
        await self._daemon.revive(copy)

    async def back_up(self) -> None:
        """Take a snapshot of the file system, or copy a stopped daemon's folder."""
        if self._random.random() < 0.3:
            self._backups[self._daemon.copy()] = self._expected
            return
        await self._daemon.close(save=True)
        self._backups[self._daemon.copy()] = self._expected
        await self._daemon.start()

    async def restore(self) -> None:
        """Restore a backup, mostly over the files that a killed or a stopped daemon has left."""
        backup, expected = self._random.choice(list(self._backups.items()))
        await self.write()
        killed = self._daemon.copy() if self._random.random() < 0.5 else None
        await self._daemon.close(save=True)
        if killed:
            self._daemon.swap_in(killed)
        is_emptied = self._random.random() < 0.2
        if is_emptied:
            shutil.rmtree(self._daemon.path)
            self._was_deleted = False
        self._erased.clear()
        shutil.copytree(backup, self._daemon.path, dirs_exist_ok=True)
        if expected.writes or is_emptied:
            self._expected = expected
        await self._daemon.start()

    async def publish(self) -> None:
        logged = tuple(write for write in self._expected.writes if write.is_logged)
        descends = logged[: len(self._published)] == self._published
        try:
            await asyncio.to_thread(self._daemon.publisher.publish)
        except Contested:
            assert not descends and not self._was_deleted, "an honest writer was refused"
            (self._daemon.published / INDEX_FILE).unlink()
            await asyncio.to_thread(self._daemon.publisher.publish)
        else:
            # A backup may bring back the record of a deletion.
            may_be_deleted = "delete_under_a_stream" in self.taken[self._published_at :]
            assert descends or may_be_deleted, "a later publication was overwritten"
        self._published = logged
        self._published_at = len(self.taken)
        self._was_deleted = False

    def _possible_steps(self) -> list[Callable[[], Awaitable[None]]]:
        """List the steps that can be taken now. One that is listed more often is likelier."""
        steps = [self.write] * 4 + [self.kill, self.stop, self.back_up, self.publish]
        if self._expected.writes:
            steps += [self.name_a_checkpoint] * 3 + [self.resend, self.fill_the_disk, self.damage]
            steps += [self.kill_while_saving, self.delete_under_a_stream]
            steps += [self.evict_under_writes, self.kill_an_eviction]
        if self._backups:
            steps += [self.restore] * 2
        if self._expected.checkpoints:
            steps += [self.roll_back] * 4 + [self.kill_a_rollback]
        if self._expected.writes and self._reference.samples:
            steps += [self.teach_again, self.relabel, self.undo] * 3
            steps += [self.erase, self.erase, self.kill_an_erasure, self.evict_a_rebuild]
        return steps

    @property
    def _model(self) -> LiveModel:
        return self._daemon.models.get(MODEL)

    async def _until_exact(self) -> None:
        """Run any rebuild that is due, and check that no file holds an erased id."""
        await self._model.survey()
        model = self._model
        head = model.writer.head
        if model.folder.history.state.is_rebuild_due:
            await model.until_exact()
            origin = Origin("rebuild", next(self._numbers))
            self._record(Write(origin, Rebuilt(), is_logged=model.writer.head != head))
        model.writer.autosave.wait()
        for file in model.folder.path.rglob("*"):
            if self._erased and file.is_file() and file.parent.name != "named":
                data = file.read_bytes()
                assert not any(id_.encode() in data for id_ in self._erased), (
                    f"{file} holds an erased sample"
                )

    async def _send(self, *actions: Action) -> None:
        """Queue writes all at once, so that they can share a commit, and record those that pass."""
        core = self._daemon.core
        source = self._edits.source()
        is_edit = isinstance(actions[0], Relabel | Undo | Delete | Rollback)
        head = self._model.writer.head if is_edit else None
        writes = [Write(Origin("producer", next(self._numbers)), each, source) for each in actions]
        queued = [
            await core.open_stream().start(MODEL, action, write.origin, source)
            for action, write in zip(actions, writes, strict=True)
        ]
        for write, result in zip(writes, queued, strict=True):
            with suppress(NotFound):  # The label or the source may be unknown.
                receipt = await result
                assert not receipt.duplicate, "a new write was taken for a resent one"
                step = write.step
                if isinstance(step, Rollback):
                    step = RolledBack(self._named[step.name], bool(receipt.checkpoints))
                self._record(write._replace(step=step, is_logged=self._model.writer.head != head))
        self._model.writer.autosave.wait()

    def _record(self, write: Write) -> None:
        self._expected = replace(self._expected, writes=(*self._expected.writes, write))

    async def _check(self) -> None:
        writes = self._expected.writes
        assert len(self._daemon.models.all()) == bool(writes), "a model has come or gone"
        if not writes:
            return
        model = self._model
        reference = self._reference
        reference.follow([(write.step, write.source) for write in writes])
        labels = {id_: held.label for id_, held in reference.samples.items()}
        (info,) = await self._daemon.core.list_models(lambda _: True)
        assert info.samples_held == len(labels), "the model is listed with another count"
        listed = await self._daemon.core.samples(MODEL, Listing(1000), Filter())
        assert {s.id: s.label for s in listed} == labels, "the model lists other samples"
        if reference.state is None:
            counts = model.snapshot().status.labels
            assert counts == Counter(labels.values()), f"the model has the labels {counts}"
            assert model.folder.history.state.is_rebuild_due, "the model will never be exact"
            return
        is_equal = model.writer.capture().state.is_same_as(reference.state.state)
        assert is_equal, "the model is not the one that its writes make"

    def _limits(self) -> Limits:
        """Choose checkpoints after every commit or not at all, so that no timing decides."""
        return Limits(max_replay_seconds=self._random.choice([1e-9, 1e9, 1e9]))


def run(seed: int) -> list[str]:
    """Run one history, and return its steps. An error has them as a note."""
    # A checkpoint or a rebuild begun by the clock would change the folder while it is being copied.
    no_chores = patch("sedem_stream.runtime.writing.chores.CHORE_SECONDS", 3600)
    no_gathering = patch.multiple(rebuilder, PAUSE_SECONDS=math.inf, GATHER_SECONDS=math.inf)
    # A fit that falls due ends a learning step, so a young model takes dozens of very short ones.
    # They would take two thirds of the time. The histories on a daemon process have them.
    whole_steps = patch("sedem_stream.learner.pipeline.samples_until_fit", lambda *_: sys.maxsize)
    with (
        tempfile.TemporaryDirectory() as root,
        capture_logs(),
        no_chores,
        no_gathering,
        whole_steps,
    ):
        history = History(Path(root), seed)
        try:
            asyncio.run(history.run())
        except Exception as error:
            error.add_note(f"seed {seed}: {' '.join(history.taken)}")
            raise
    return history.taken


@click.command()
@click.option("--histories", default=2000)
@click.option("--seed", default=0, help="The first history's seed.")
def main(histories: int, seed: int) -> None:
    gc.freeze()  # Otherwise each full collection would go through all that torch has imported.
    steps = Counter[str]()
    failures = 0
    for done, each in enumerate(range(seed, seed + histories), 1):
        try:
            steps.update(run(each))
        except Exception as error:
            failures += 1
            click.echo(f"{error!r} in {error.__notes__[-1]}")
        if done % 50 == 0:
            click.echo(f"{done} histories in {time.process_time():.0f} CPU s")
    click.echo(f"{failures} of {histories} histories failed. The others took: {dict(steps)}")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
