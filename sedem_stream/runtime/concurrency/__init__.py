"""Thread pools, bounded queues and memory budgets, which know nothing of models."""
