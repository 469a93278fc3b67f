"""From features to an answer.

`Ensemble.answer` in `ensemble.py` is the whole way, and `fit` in `fitting.py` makes what it uses.
"""
