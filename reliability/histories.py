"""Random histories of writes, erasures, rollbacks, backups, deletions, full disks and kills.

python -m reliability.histories [--histories 1000]

After each step, the model must equal, bit for bit, a learner that was given the acknowledged writes
and never touched a disk.
"""

import asyncio
import math
import random
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from structlog.testing import capture_logs

from reliability.in_process_daemon import InProcessDaemon, files_up_to
from reliability.reference import Reference
from reliability.workload import contents, draw
from sedem_client.values import as_batch
from sedem_stream.errors import NotFound, NotReady
from sedem_stream.runtime import rebuilder
from sedem_stream.runtime.catalogue import Catalogue
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.model import LiveModel
from sedem_stream.runtime.requests import Action, Delete, Origin, Rollback
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.published.location import INDEX

MODEL, STEPS = "default", 20
TINY = Catalogue(
    overrides={
        "fourier_features": 16,
        "hidden_units": 4,
        "latents": 2,
        "buffer_capacity": 32,
        "warmup": 16,
    }
)

Write = tuple[Origin, Action]


@dataclass(frozen=True)
class Expected:
    """What a data folder should hold."""

    writes: tuple[Write, ...] = ()
    """The acknowledged ones, since the model was made. With none, there is no model."""
    checkpoints: tuple[str, ...] = ()


class History:
    def __init__(self, root: Path, seed: int) -> None:
        self.taken: list[str] = []
        self._random = random.Random(seed)
        self._daemon = InProcessDaemon(root, TINY, self._limits)
        self._numbers = count(1)
        self._expected = Expected()
        self._backups: dict[Path, Expected] = {}
        self._named: dict[str, tuple[Write, ...]] = {}
        self._published: tuple[Write, ...] = ()
        self._published_at = 0
        self._was_deleted = False
        """Since the last publication, as far as the folder can know."""
        self._reference, self._applied = Reference(TINY.settings()), tuple[Write, ...]()

    async def run(self) -> None:
        anytime = [self.write] * 4 + [self.kill, self.stop, self.back_up, self.publish]
        with_a_model = [self.name_a_checkpoint] * 3 + [self.resend, self.fill_the_disk, self.damage]
        with_a_model += [self.kill_while_saving, self.delete_under_a_stream]
        rollbacks = [self.roll_back] * 3 + [self.kill_a_rollback]
        await self._daemon.start()
        try:
            for _ in range(STEPS):
                steps = anytime + with_a_model * bool(self._expected.writes)
                steps += [self.restore] * 2 * bool(self._backups)
                steps += rollbacks * bool(self._expected.checkpoints)
                steps += [self.erase, self.kill_an_erasure] * self._can_erase
                step = self._random.choice(steps)
                self.taken.append(step.__name__)
                await step()
                self._check()
        finally:
            await self._daemon.close(save=False)

    async def write(self) -> None:
        first, second = self._random.choices(range(3), k=2)
        others: list[Action] = [self._batch(), self._batch(), Forget(first), Rename(first, second)]
        await self._send(self._batch(), *self._random.sample(others, self._random.randint(0, 2)))

    async def resend(self) -> None:
        origin, action = self._random.choice(self._expected.writes)
        receipt = await self._daemon.core.write(MODEL, action, origin)
        assert receipt.duplicate, "a write was repeated"

    async def name_a_checkpoint(self) -> None:
        await self._daemon.core.create_checkpoint(MODEL, name := str(next(self._numbers)))
        self._named[name] = self._expected.writes
        self._expected = replace(self._expected, checkpoints=(*self._expected.checkpoints, name))

    async def roll_back(self) -> None:
        name = self._random.choice(self._expected.checkpoints)
        learned = (action for _, action in self._standing(self._named[name]))
        try:
            await self._send(Rollback(name))
        except NotReady:
            erased = (a for _, a in self._expected.writes if isinstance(a, Delete))
            held = {id_ for action in learned if isinstance(action, Learn) for id_ in action.ids}
            assert any(held & {*each.ids} for each in erased), "a rollback was refused"

    async def erase(self) -> None:
        await self._until_erased(await self._delete())

    async def kill_an_erasure(self) -> None:
        """At any sync of the rebuild's or of the swap's."""
        id_ = await self._delete()
        with self._daemon.copies_at_each_sync() as copies:
            await self._model.until_exact()
        await self._daemon.revive(self._random.choice(copies))
        await self._until_erased(id_)

    async def delete_under_a_stream(self) -> None:
        stream = self._daemon.core.open_stream()
        queued = [await stream.start(MODEL, self._batch(), None) for _ in range(3)]
        await self._daemon.core.delete_model(MODEL)
        await asyncio.gather(*queued, return_exceptions=True)
        self._expected, self._was_deleted = Expected(), True

    async def fill_the_disk(self) -> None:
        with files_up_to(self._random.randint(1, 150_000)):
            for _ in range(2):
                with suppress(StorageFailure):
                    await self._send(self._batch())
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
        """Once its file is in place, and before its commit."""
        before = self._expected
        with self._daemon.copies_at_each_sync() as copies:
            await self.roll_back()
        self._expected = before
        await self._daemon.revive(self._random.choice(copies[:2] or [self._daemon.copy()]))

    async def damage(self) -> None:
        folder, copy = self._model.folder, self._daemon.copy()
        if len(positions := folder.automatic_positions()) > 1:
            latest = folder.automatic(positions[0]).relative_to(self._daemon.path)
            (copy / latest).write_bytes(b"torn")
        await self._daemon.revive(copy)

    async def back_up(self) -> None:
        """A snapshot of the file system, or a copy of a stopped daemon's folder."""
        if self._random.random() < 0.3:
            self._backups[self._daemon.copy()] = self._expected
            return
        await self._daemon.close(save=True)
        self._backups[self._daemon.copy()] = self._expected
        await self._daemon.start()

    async def restore(self) -> None:
        """Mostly over what a killed or a stopped daemon left."""
        backup, expected = self._random.choice(list(self._backups.items()))
        await self.write()
        killed = self._daemon.copy() if self._random.random() < 0.5 else None
        await self._daemon.close(save=True)
        if killed:
            self._daemon.swap_in(killed)
        if is_emptied := self._random.random() < 0.2:
            shutil.rmtree(self._daemon.path)
            self._was_deleted = False
        shutil.copytree(backup, self._daemon.path, dirs_exist_ok=True)
        if expected.writes or is_emptied:
            self._expected = expected
        await self._daemon.start()

    async def publish(self) -> None:
        descends = self._expected.writes[: len(self._published)] == self._published
        try:
            self._daemon.publisher.publish()
        except Contested:
            assert not descends and not self._was_deleted, "an honest writer was refused"
            (self._daemon.published / INDEX).unlink()
            self._daemon.publisher.publish()
        else:
            # A backup may bring back the record of a deletion.
            may_be_deleted = "delete_under_a_stream" in self.taken[self._published_at :]
            assert descends or may_be_deleted, "a later publication was overwritten"
        self._published, self._published_at = self._expected.writes, len(self.taken)
        self._was_deleted = False

    def _batch(self) -> Learn:
        rng = np.random.default_rng(self._random.getrandbits(32))
        x, labels = draw(range(3), self._random.randint(1, 24), rng)
        ids = [f"sample-{next(self._numbers)}." for _ in labels]
        return Learn(as_batch(x), list(labels), ids)

    @property
    def _model(self) -> LiveModel:
        return self._daemon.models.get(MODEL)

    @property
    def _can_erase(self) -> bool:
        """After a rollback, the model may begin from a base, which the reference has not."""
        actions = [action for _, action in self._expected.writes]
        has_rollback = any(isinstance(action, Rollback) for action in actions)
        return bool(actions and self._reference.samples) and not has_rollback

    async def _delete(self) -> str:
        id_ = self._random.choice(list(self._reference.samples))
        await self._send(Delete([id_]))
        return id_

    async def _until_erased(self, id_: str) -> None:
        await self._model.until_exact()
        self._model.writer.autosave.wait()
        files = (file for file in self._model.folder.path.rglob("*") if file.is_file())
        traces = [f for f in files if f.parent.name != "named" and id_.encode() in f.read_bytes()]
        assert not traces, f"an erased sample is in {traces}"

    async def _send(self, *actions: Action) -> None:
        """All are queued at once, so that they can share a commit."""
        writes = [(Origin("producer", next(self._numbers)), action) for action in actions]
        core = self._daemon.core
        queued = [await core.open_stream().start(MODEL, a, origin) for origin, a in writes]
        for write, result in zip(writes, queued, strict=True):
            with suppress(NotFound):  # The label to forget or rename may be unknown.
                assert not (await result).duplicate, "a new write was taken for a resent one"
                self._expected = replace(self._expected, writes=(*self._expected.writes, write))
        self._model.writer.autosave.wait()

    def _check(self) -> None:
        writes = self._expected.writes
        assert len(self._daemon.models.all()) == bool(writes), "a model has come or gone"
        if not writes:
            return
        standing = self._standing(writes)
        if standing[: len(self._applied)] != self._applied:
            self._reference, self._applied = Reference(TINY.settings()), ()
        for _, action in standing[len(self._applied) :]:
            self._reference.apply(action)
        self._applied, model = standing, self._model
        ours, theirs = model.snapshot().samples_seen, self._reference.learner.samples_seen
        assert ours == theirs, f"the model has {ours} samples, not {theirs}"
        reference = Checkpoint.of(self._reference.learner)
        is_equal = contents(model.writer.capture()) == contents(reference)
        assert is_equal, "the model is not the one that its writes make"

    def _standing(self, writes: tuple[Write, ...]) -> tuple[Write, ...]:
        """Those that no rollback has undone."""
        for at, (_, action) in reversed(list(enumerate(writes))):
            if isinstance(action, Rollback):
                return self._standing(self._named[action.name]) + writes[at + 1 :]
        return writes

    def _limits(self) -> Limits:
        """Checkpoints come after every commit or not at all, so that no timing decides."""
        return Limits(max_replay_seconds=self._random.choice([1e-9, 1e9, 1e9]))


def run(seed: int) -> list[str]:
    """Returns the steps taken, or raises with them as a note."""
    # A checkpoint or a rebuild begun by the clock would change the folder while it is being copied.
    no_chores = patch("sedem_stream.runtime.model.CHORE_SECONDS", 3600)
    no_gathering = patch.multiple(rebuilder, PAUSE_SECONDS=math.inf, GATHER_SECONDS=math.inf)
    with tempfile.TemporaryDirectory() as root, capture_logs(), no_chores, no_gathering:
        history = History(Path(root), seed)
        try:
            asyncio.run(history.run())
        except Exception as error:
            error.add_note(f"seed {seed}: {' '.join(history.taken)}")
            raise
    return history.taken


@click.command()
@click.option("--histories", default=1000)
@click.option("--seed", default=0, help="Of the first history.")
def main(histories: int, seed: int) -> None:
    steps, failures = Counter[str](), 0
    for each in range(seed, seed + histories):
        try:
            steps.update(run(each))
        except Exception as error:
            failures += 1
            click.echo(f"{error!r} in {error.__notes__[-1]}")
    click.echo(f"{failures} of {histories} histories failed. The others took: {dict(steps)}")
    raise SystemExit(failures > 0)


if __name__ == "__main__":
    main()
