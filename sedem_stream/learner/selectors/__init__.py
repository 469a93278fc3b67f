"""Selectors: the VAEs whose evidence lower bounds (ELBOs) say which expert a sample belongs to.

`interface` defines what a selector does. `linear` is the default one, and `neural` the paper's.
"""

from sedem_stream.learner.selectors.interface import Membership, Scorer, Scores, Selector

__all__ = ["Membership", "Scorer", "Scores", "Selector"]
