"""Live models. Each has one writer, and predictions read the snapshot that it last published.

A write enters at `core.py`, waits in its model's queue, and is applied by `writer.py` through the
`editing` package. The terms of the log and the history are defined in `sedem_stream.store`.
"""
