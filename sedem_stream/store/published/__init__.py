"""Snapshots for replicas, in a folder or an object store.

published.json    the index: each model's latest snapshot. Replaced whole, after its pieces
pieces/SHA256     a snapshot's manifest or one of its tensors, named by its contents
"""
