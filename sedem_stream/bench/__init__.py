"""Benchmarks. A scenario streams data through a contender, once for each seed, and takes figures.

Only the contenders' models import torch, so the command can list the scenarios at once.
"""
