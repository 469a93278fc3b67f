"""How well the model does on samples that it has not learned."""
