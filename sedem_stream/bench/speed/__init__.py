"""Speeds as ratios: each is measured beside its reference, in one run on one machine."""
