"""The learner, a daemon and the baselines, behind the one interface of `model.py`."""
