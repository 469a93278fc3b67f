"""Live models: each has one writer, and predictions read the snapshot that it last published."""
