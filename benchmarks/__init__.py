"""Measurements that `sedem bench` does not make. Run each with `python -m`, in a clone."""
