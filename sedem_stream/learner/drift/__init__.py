"""Noticing that a label has drifted, and telling a new look from a new answer."""
