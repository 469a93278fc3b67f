"""From features to an answer. `Router.answer` is the whole way."""
