"""The parts of `sedem bench speed`. Each times the product by the clock, beside a reference.

The two sides usually take short turns, so that a machine whose speed drifts favours neither. The
targets are the project's own goals.
"""
