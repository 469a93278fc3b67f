"""The stubs that `make stubs` generates from proto/sedem/v1/sedem.proto."""
