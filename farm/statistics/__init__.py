"""Launches become intervals and A/B verdicts, and series become changes. No I/O."""
