"""Random writes for the histories, chosen so that they meet what earlier ones have left."""

import random
from dataclasses import replace
from itertools import count

import numpy as np

from sedem_client.values import as_batch
from sedem_stream.runtime.requests import Action, Delete, Relabel, Undo
from sedem_stream.store.changes import Forget, Learn, Rename
from tests.reliability.reference import Reference
from tests.reliability.workload import draw

SOURCES = ("", "monday", "tuesday", "wednesday")
# A model with these settings costs little, and is past its warm-up after a batch or two.
TINY = {
    "fourier_features": 16,
    "hidden_units": 4,
    "latents": 2,
    "buffer_capacity": 32,
    "warmup": 8,
    "step_size": 16,
    "minibatch": 16,
}


class Edits:
    """Chooses writes by the samples of a reference, which the caller must keep up to date."""

    def __init__(self, reference: Reference, generator: random.Random) -> None:
        self._reference = reference
        self._random = generator
        self._numbers = count(1)

    def source(self) -> str:
        return self._random.choice(SOURCES)

    def batch(self) -> Learn:
        rng = np.random.default_rng(self._random.getrandbits(32))
        x, labels = draw(range(3), self._random.randint(1, 18), rng)
        ids = [f"sample-{next(self._numbers)}." for _ in labels]
        return Learn(as_batch(x), list(labels), ids)

    def writes(self) -> list[Action]:
        """Return a batch, and up to two more batches or edits of a label."""
        first, second = self._random.choices(range(3), k=2)
        others: list[Action] = [self.batch(), self.batch(), Forget(first), Rename(first, second)]
        return [self.batch(), *self._random.sample(others, self._random.randint(0, 2))]

    def replacement(self) -> Learn:
        """Return a batch that reuses ids, with other inputs or labels, and has new ids too."""
        rows = []
        for id_ in self._some_ids():
            same = self._reference.input_of(self._reference.samples[id_])
            row = self._random.choice([same, self.batch().take([0])])
            rows.append(replace(row, ids=[id_], labels=[self._random.randrange(3)]))
        return Learn.joined([*rows, self.batch()])

    def relabel(self) -> Relabel:
        ids = self._some_ids()
        return Relabel(ids, [self._random.randrange(4) for _ in ids])

    def undo(self) -> Undo:
        return Undo(self._random.choice(SOURCES[1:]))

    def delete(self) -> Delete:
        """Return a deletion of any id that was sent, even one that is undone or erased already."""
        ids = self._reference.ids_sent[-self._random.choice([8, 1000, 1000]) :]
        return Delete([self._random.choice(ids)])

    def _some_ids(self) -> list[str]:
        """Choose a few ids, mostly among the latest, so that edits often touch the same sample."""
        ids = list(self._reference.samples)[-self._random.choice([8, 8, 1000]) :]
        return self._random.sample(ids, min(self._random.randint(1, 6), len(ids)))
