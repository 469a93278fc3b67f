"""A classifier that learns from an endless labelled stream and serves while it learns."""
