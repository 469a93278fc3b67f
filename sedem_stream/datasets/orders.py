"""The orders in which a benchmark streams its samples. Each is a permutation of their indices."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Order = NDArray[np.intp]


def tasks_of(labels: ArrayLike, per_task: int) -> NDArray[np.intp]:
    """Each sample's task, when the sorted labels are taken `per_task` at a time."""
    return np.unique(labels, return_inverse=True)[1] // per_task


def split_order(labels: ArrayLike, per_task: int, seed: int = 0) -> Order:
    """One task after another, each shuffled within itself."""
    tasks = tasks_of(labels, per_task)
    return np.argsort(tasks + np.random.default_rng(seed).random(len(tasks)))


def blurry_order(labels: ArrayLike, per_task: int, seed: int = 0, blur: float = 0.5) -> Order:
    """Tasks that fade into each other, with no boundary to find.

    A sample's time is its task's number plus Gaussian noise of `blur` task lengths.
    """
    tasks = tasks_of(labels, per_task)
    return np.argsort(np.random.default_rng(seed).normal(tasks, blur))


def shuffled_order(labels: ArrayLike, seed: int = 0) -> Order:
    """Every label at once."""
    return np.random.default_rng(seed).permutation(len(np.asarray(labels)))


def recurring_order(labels: ArrayLike, per_task: int, seed: int = 0, rounds: int = 3) -> Order:
    """The split order `rounds` times over, each time with an equal share of unseen samples."""
    order = split_order(labels, per_task, seed)
    return np.concatenate([order[turn::rounds] for turn in range(rounds)])
