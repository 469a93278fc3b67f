"""A daemon's one writer for each model: its queue's writes, its checkpoints and its rebuilds."""
