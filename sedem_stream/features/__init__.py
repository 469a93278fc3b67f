"""A batch, checked and turned into features: its inputs, their stems, and the encoders."""
