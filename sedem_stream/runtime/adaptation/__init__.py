"""Settings that a model changes by itself, through a rebuild, when its stream calls for it."""
