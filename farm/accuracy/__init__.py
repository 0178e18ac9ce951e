"""Tensors in, verdict out. Nothing here reads a file or runs a model."""
