"""The scenarios. Each is a function that teaches a `Trial` a stream, and records its figures."""
