"""Settings of the Python process that make the command start and end sooner.

Importing the libraries makes many objects that live until the process ends. With its usual
settings, the garbage collector scans them many times on the way in, and again on the way out.
"""

import gc

_USUAL_THRESHOLD = gc.get_threshold()[0]
_THRESHOLD_WHILE_IMPORTING = 500_000


def begin() -> None:
    """Makes garbage collections rare. Only the `farm` program calls this, never the Python API."""
    gc.set_threshold(_THRESHOLD_WHILE_IMPORTING)


def end_of_imports() -> None:
    """Collects as usual from now on, so that unused tensors do not pile up during a run."""
    if gc.get_threshold()[0] == _THRESHOLD_WHILE_IMPORTING:
        gc.freeze()
        gc.set_threshold(_USUAL_THRESHOLD)


def end() -> None:
    """Spares the process the collections with which Python shuts down."""
    gc.freeze()
