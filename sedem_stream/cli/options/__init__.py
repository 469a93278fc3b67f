"""The options that several commands share, mostly as decorators that pass on a ready object."""
