"""Long checks that the daemon keeps its guarantees. Run each with `python -m`, in a clone."""
