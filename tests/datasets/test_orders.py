import numpy as np
import pytest

from sedem_stream.datasets import blurry_order, recurring_order, shuffled_order, split_order

LABELS = np.tile(np.arange(6), 100)
ORDERS = {
    "split": lambda seed: split_order(LABELS, 2, seed),
    "blurry": lambda seed: blurry_order(LABELS, 2, seed),
    "shuffled": lambda seed: shuffled_order(LABELS, seed),
    "recurring": lambda seed: recurring_order(LABELS, 2, seed),
}


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
def test_an_order_is_a_permutation_fixed_by_its_seed(order):
    assert sorted(order(0)) == list(range(len(LABELS)))
    assert (order(0) == order(0)).all()
    assert (order(0) != order(1)).any()


def test_split_takes_text_labels_in_sorted_order_and_mixes_each_task():
    labels = np.tile(["d", "b", "a", "c"], 50)
    first_task = labels[split_order(labels, 2)][:100]
    assert set(first_task[:20]) == set(first_task) == {"a", "b"}


def test_blurry_tasks_overlap_but_keep_their_order():
    tasks = LABELS[blurry_order(LABELS, 2)] // 2
    for task, third in enumerate(np.split(tasks, 3)):
        assert 0.55 < (third == task).mean() < 0.9


def test_recurring_visits_every_task_in_each_round():
    tasks = LABELS[recurring_order(LABELS, 2)] // 2
    assert tasks[np.diff(tasks, prepend=-1) != 0].tolist() == [0, 1, 2] * 3
