"""Live models. Each has one writer, and predictions read the snapshot that it last published.

core.py       every job that a daemon does for a caller; each call enters here
requests/     those calls, as plain values
hosting/      a daemon's models, and which of them are in memory
writing/      a model's one writer, with its checkpoints and rebuilds
editing/      what each kind of write does to the learner and the log
adaptation/   what the daemon changes by itself when a model's inputs change
querying/     predictions, audits and lists of samples
replication/  publishing snapshots, and serving them from a replica
concurrency/  thread pools, bounded queues and memory budgets
local.py      the same writes without a daemon, for `Sedem`

The terms of the log and the history are defined in `sedem_stream.store`.
"""
