"""MAP inference: the search for the highest-scoring assignment."""
