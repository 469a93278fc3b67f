"""Training the newest expert on its buffer."""
