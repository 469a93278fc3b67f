"""Every measurement of the product, as run by `sedem bench`. There are three kinds.

- `scenarios` measure accuracy. A scenario streams a data set through a contender, which is a preset
  or a baseline, once for each seed. Start reading at `benchmark.py`.
- `speed` times the default preset by the clock, beside a reference. It needs an idle machine.
- `cost` measures a daemon's CPU time, memory and disk, which a busy machine hardly changes.

The scenarios do not import torch, so that the command can list them at once.
"""
