"""Upgrading format 2, which kept samples in a memory, a buffer, probes and drift windows.

Gathering them into today's one store takes arithmetic, but a tree is rewritten without its
tensors. So the upgrade has two stages. First `trees.upgraded` marks the records that have changed.
Then, as the tree is unpacked, `trees.BUILDERS` makes today's objects from the marked records.

trees.py    the rewriting of trees and of settings
models.py   the builders of whole learners and snapshots
parts.py    the builders of selectors and experts
codes.py    the samples, decoded from the short codes that the memory kept
"""
