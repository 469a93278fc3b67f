"""Selectors: the VAEs whose evidence lower bounds (ELBOs) say which expert a sample belongs to.

`interface` defines what a selector does. `linear` is the default one, and `neural` the paper's.
"""

from sedem_stream.learner.selectors.interface import Learned, Scorer, Scores, Selector

__all__ = ["Learned", "Scorer", "Scores", "Selector"]
