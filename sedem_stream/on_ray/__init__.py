"""The replica as a Ray Serve application.

A Serve config names `deployment:application` and `proxy.add_services`; the rest is internal.
Only `host.py`, which runs in a replica's own process, imports torch.
"""
