"""From features to an answer. `Ensemble.answer` is the whole way."""
