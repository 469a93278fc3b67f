"""A daemon's models: creating and importing them, and which of them are in memory."""
