"""Errors. A message gives the subject, what happened and the next step."""

from collections.abc import Iterable
from difflib import get_close_matches


class FarmError(Exception):
    """The farm could not do its job, so there is no verdict."""

    exit_code = 3


class UsageError(FarmError):
    """Bad usage or input, which the user can mend."""

    exit_code = 2


class ModelError(UsageError):
    """A file is not a usable model. Among good models it costs only its own cases."""


class StoreError(FarmError):
    """The database cannot be reached or written."""


class DeviceError(FarmError):
    """A passing fault of a device or of the way to it. Worth another try."""


class DeviceLost(DeviceError):
    """The device vanished, froze or rebooted during an operation."""


class DeviceFroze(DeviceLost):
    """The device stayed attached, and stopped answering."""


class DeviceBusy(FarmError):
    """Another controller holds the device."""


class DeviceFull(FarmError):
    """The device has no room for a case's files, even without our older ones."""


class Unsteady(FarmError):
    """The device did not become cool and charged before the deadline."""


def nearest(word: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown X": the likeliest spelling, or else the choices."""
    choices = {choice.lower(): choice for choice in known}
    if close := get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean {choices[close[0]]!r}?"
    return f"Choose from: {', '.join(choices.values()) or '(none)'}."
