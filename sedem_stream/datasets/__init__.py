"""Data sets from files or by name, and the orders in which to stream them."""

from sedem_stream.datasets.dataset import Dataset, Inputs, Labels, Samples, as_batch, batches
from sedem_stream.datasets.orders import (
    Order,
    blurry_order,
    recurring_order,
    shuffled_order,
    split_order,
    tasks_of,
)
from sedem_stream.datasets.sources import load, load_whole

__all__ = [
    "Dataset",
    "Inputs",
    "Labels",
    "Order",
    "Samples",
    "as_batch",
    "batches",
    "blurry_order",
    "load",
    "load_whole",
    "recurring_order",
    "shuffled_order",
    "split_order",
    "tasks_of",
]
