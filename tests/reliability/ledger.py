"""A client that keeps editing a model, and what its acknowledged writes should have left."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from sedem_client import Client
from tests.reliability.workload import LABELS, Row, draw_mixed

ROWS, DELETED = 8, 4


class Ledger:
    def __init__(self, client: Client, seed: int) -> None:
        self.samples: dict[str, tuple[Row, int]] = {}
        """In the order that a rebuild learns them."""
        self.erased: list[str] = []
        """Ids and texts."""
        self.edits = 0
        self._earlier_texts: defaultdict[str, list[str]] = defaultdict(list)
        self._client, self._rng, self._numbers = client, np.random.default_rng(seed), count()

    def edit(self, wait_share: float = 0.0, *, only_new: bool = False) -> None:
        """Learn some samples, relabel one, replace one and delete a few.

        A full history seals its older samples, and then `only_new` ones can be edited.
        """
        client, rng, samples = self._client, self._rng, self.samples
        (other, *rows), (label, *labels) = draw_mixed(range(LABELS), 1 + ROWS, rng)
        ids = [f"<sample {next(self._numbers)}>" for _ in rows]
        client.learn(rows, labels, ids=ids)
        samples |= zip(ids, zip(rows, labels, strict=True), strict=True)
        chosen = rng.choice(ids if only_new else list(samples), 2 + DELETED, replace=False).tolist()
        relabelled, replaced, *deleted = chosen
        client.relabel([relabelled], [label])
        samples[relabelled] = samples[relabelled][0], label
        client.learn([other], [label], ids=[replaced])
        client.delete(deleted, wait=rng.random() < wait_share)
        # A replaced sample stays in the history, for an undo, until its id is deleted.
        for id_ in (replaced, *deleted):
            self._earlier_texts[id_].append(samples.pop(id_)[0]["note"])
        for id_ in deleted:
            self.erased += [id_, *self._earlier_texts.pop(id_)]
        samples[replaced] = other, label
        self.edits += len(chosen)

    def settle(self) -> None:
        """Naming no sample, this only waits for the rebuild that is due, if one is."""
        self._client.delete(["none"], wait=True)

    def wrong_samples(self) -> int:
        """Lost, come back, or with another label."""
        listed, before = set(), None
        while page := self._client.samples(1000, before=before):
            listed |= {(each.id, each.label) for each in page if each.id.startswith("<sample")}
            before = page[-1].number
        return len(listed ^ {(id_, label) for id_, (_, label) in self.samples.items()})

    def traces_in(self, folder: Path) -> int:
        """The erased ids and texts that a file still holds."""
        return len(found_in(folder, self.erased))


def found_in(path: Path, texts: Iterable[str]) -> set[str]:
    """Return the texts that a file holds, or any file in a folder."""
    wanted, found = {text.encode() for text in texts}, set[str]()
    for file in (path, *path.rglob("*")):
        # The daemon may have dropped a checkpoint meanwhile.
        with suppress(FileNotFoundError, IsADirectoryError):
            data = file.read_bytes()
            found |= {text.decode() for text in wanted if text in data}
    return found
