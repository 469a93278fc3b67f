"""How well the model does, judged by answers that were made as if a sample were not learned."""
