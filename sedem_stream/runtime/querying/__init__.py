"""What reads a model's snapshot for a caller: predictions, audits and lists of samples."""
