"""The parts of `sedem bench cost`. Each measures a daemon's CPU time, memory or disk on Linux."""
