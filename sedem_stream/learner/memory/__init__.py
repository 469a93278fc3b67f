"""A bounded memory of samples, which the newest expert replays and whose nearest have a say."""
