"""The client of the sedem-stream daemon."""
