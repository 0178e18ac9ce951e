"""Turns tensors into a verdict. Nothing here reads a file or runs a model."""
