"""Launches to a verdict, and series to changes. No I/O."""
