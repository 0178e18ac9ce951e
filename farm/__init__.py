"""A benchmark and regression farm controller for on-device ML."""
