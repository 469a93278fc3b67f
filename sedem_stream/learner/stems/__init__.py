"""Stems: fixed maps from checked inputs to the features that every expert reads."""
