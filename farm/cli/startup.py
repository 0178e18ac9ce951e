"""Settings of the Python process that make the command start and end sooner.

Importing the libraries makes many objects that live until the process ends. With its usual
settings, the garbage collector scans them many times on the way in, and again on the way out.
"""

import gc
import os
import sys
from importlib import import_module

_USUAL_THRESHOLD = gc.get_threshold()[0]
_THRESHOLD_WHILE_IMPORTING = 500_000
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def begin() -> None:
    """Makes garbage collections rare. Only the `farm` program calls this, never the Python API."""
    gc.set_threshold(_THRESHOLD_WHILE_IMPORTING)


def import_numpy() -> None:
    """Loads NumPy without OpenBLAS's threads, which would spin on every core for want of work.

    The variable is taken back, because the programs that are measured on the host inherit it.
    """
    if "numpy" in sys.modules or _BLAS_THREADS in os.environ:
        return
    os.environ[_BLAS_THREADS] = "1"
    try:
        import_module("numpy")
    finally:
        del os.environ[_BLAS_THREADS]


def end_of_imports() -> None:
    """Collects as usual from now on, so that unused tensors do not pile up during a run."""
    if gc.get_threshold()[0] == _THRESHOLD_WHILE_IMPORTING:
        gc.freeze()
        gc.set_threshold(_USUAL_THRESHOLD)


def end() -> None:
    """Spares the process the collections with which Python shuts down."""
    gc.freeze()
