"""Training examples, as the embedding rows that they look up."""
