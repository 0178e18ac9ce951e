"""Outputs and labels become scores. No I/O."""
