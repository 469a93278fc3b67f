"""The one store of learned samples, and the selections from it that the learner's parts read."""
