"""A client that keeps editing a model, and what its acknowledged writes should have left."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np

from sedem_client import Client
from tests.reliability.workload import LABELS, Row, draw_mixed

ROWS_PER_ROUND = 8
DELETED_PER_ROUND = 4


class Ledger:
    def __init__(self, client: Client, seed: int) -> None:
        self.samples: dict[str, tuple[Row, int]] = {}
        """Each id's row and label, in the order in which a rebuild learns them."""
        self.erased: list[str] = []
        """The ids and the texts that no file may hold any more."""
        self.edits = 0
        self._earlier_texts: defaultdict[str, list[str]] = defaultdict(list)
        self._client = client
        self._rng = np.random.default_rng(seed)
        self._numbers = count()

    def edit(self, wait_share: float = 0.0, *, only_new: bool = False) -> None:
        """Learn some samples, relabel one, replace one and delete a few.

        Args:
            wait_share: The chance that the deletion waits for its rebuild.
            only_new: Whether to edit only this round's samples, as a full history seals the older.
        """
        client = self._client
        samples = self.samples
        rows, labels = draw_mixed(range(LABELS), 1 + ROWS_PER_ROUND, self._rng)
        other_row = rows.pop(0)
        other_label = labels.pop(0)
        ids = [f"<sample {next(self._numbers)}>" for _ in rows]
        client.learn(rows, labels, ids=ids)
        for id_, row, label in zip(ids, rows, labels, strict=True):
            samples[id_] = (row, label)

        editable = ids if only_new else list(samples)
        chosen = self._rng.choice(editable, 2 + DELETED_PER_ROUND, replace=False).tolist()
        relabelled, replaced, *deleted = chosen
        client.relabel([relabelled], [other_label])
        samples[relabelled] = (samples[relabelled][0], other_label)
        client.learn([other_row], [other_label], ids=[replaced])
        client.delete(deleted, wait=self._rng.random() < wait_share)

        # A replaced sample stays in the history, for an undo, until its id is deleted.
        for id_ in (replaced, *deleted):
            row, _ = samples.pop(id_)
            self._earlier_texts[id_].append(row["note"])
        for id_ in deleted:
            self.erased += [id_, *self._earlier_texts.pop(id_)]
        samples[replaced] = (other_row, other_label)
        self.edits += len(chosen)

    def await_rebuild(self) -> None:
        """Wait for any rebuild that is due, by a deletion that names no sample."""
        self._client.delete(["none"], wait=True)

    def wrong_samples(self) -> int:
        """Count the samples that are lost, have come back, or have another label."""
        listed = set()
        before = None
        while page := self._client.samples(1000, before=before):
            listed |= {(each.id, each.label) for each in page if each.id.startswith("<sample")}
            before = page[-1].number
        return len(listed ^ {(id_, label) for id_, (_, label) in self.samples.items()})

    def traces_in(self, folder: Path) -> int:
        """Count the erased ids and texts that some file still holds."""
        return len(found_in(folder, self.erased))


def found_in(path: Path, texts: Iterable[str]) -> set[str]:
    """Return the texts that a file holds, or any file in a folder."""
    wanted = {text.encode() for text in texts}
    found = set[str]()
    for file in (path, *path.rglob("*")):
        # The daemon may have dropped a checkpoint meanwhile.
        with suppress(FileNotFoundError, IsADirectoryError):
            data = file.read_bytes()
            found |= {text.decode() for text in wanted if text in data}
    return found
