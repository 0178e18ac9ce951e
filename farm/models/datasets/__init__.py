"""Data sets: reading their forms into an index, and feeding their samples to a model."""
