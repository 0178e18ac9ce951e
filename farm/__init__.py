"""A benchmark and regression farm controller for on-device ML.

The names of `farm.api` are here too, loaded on first use so that the command starts at once.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from farm import devices
    from farm.api import FarmError, FinishedRun, UsageError, changes, compare, results, run, samples

__all__ = [
    "FarmError",
    "FinishedRun",
    "UsageError",
    "changes",
    "compare",
    "devices",
    "results",
    "run",
    "samples",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'farm' has no attribute {name!r}")
    from importlib import import_module

    if name == "devices":  # It is also a package, which can be called in the function's place.
        return import_module("farm.devices")
    return getattr(import_module("farm.api"), name)
