"""From callers' batches, of any size, to the steps in which the learner takes them."""
