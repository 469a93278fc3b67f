"""What a model keeps on disk: its log, its checkpoints and the inputs that await a label."""
