"""The daemon's outside: gRPC, access control and metrics. It converts, calls and converts back."""
