"""The orders in which a benchmark streams its samples. Each is a permutation of their indices.

A task is a group of labels that arrive together, as in class-incremental learning.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Order = NDArray[np.intp]

# The standard deviation of a sample's time in a blurry order. With half a task's length, about a
# third of the samples come during another task.
BLUR_TASK_LENGTHS = 0.5


def tasks_of(labels: ArrayLike, per_task: int) -> NDArray[np.intp]:
    """Return each sample's task, when the sorted labels are taken `per_task` at a time."""
    return np.unique_inverse(labels).inverse_indices // per_task


def split_order(labels: ArrayLike, per_task: int, seed: int = 0) -> Order:
    """Put one task after another, each shuffled within itself."""
    tasks = tasks_of(labels, per_task)
    times = tasks + np.random.default_rng(seed).random(len(tasks))
    return np.argsort(times)


def blurry_order(labels: ArrayLike, per_task: int, seed: int = 0) -> Order:
    """Let the tasks fade into each other, so that there is no boundary to find."""
    times = np.random.default_rng(seed).normal(tasks_of(labels, per_task), BLUR_TASK_LENGTHS)
    return np.argsort(times)


def shuffled_order(labels: ArrayLike, seed: int = 0) -> Order:
    return np.random.default_rng(seed).permutation(len(np.asarray(labels)))


def recurring_order(labels: ArrayLike, per_task: int, seed: int = 0, rounds: int = 3) -> Order:
    """Go through the tasks `rounds` times, each time with an equal share of unseen samples."""
    order = split_order(labels, per_task, seed)
    return np.concatenate([order[first::rounds] for first in range(rounds)])
