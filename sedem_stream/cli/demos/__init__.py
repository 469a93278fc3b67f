"""The three forms of `sedem demo`. Each starts a daemon of its own."""
