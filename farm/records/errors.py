"""Errors. A message gives the subject, what happened and the next step."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher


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
    """The sentence that follows "unknown X": a close spelling if there is one, or the choices."""
    choices = list(dict.fromkeys(known))
    typed = _words(word)
    close = [choice for choice in choices if _is_close(typed, _words(choice))]
    if len(close) > 1:
        close.sort(key=lambda choice: -_likeness(word.lower(), choice.lower()))
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices) or '(none)'}."


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def _is_close(typed: list[str], known: list[str]) -> bool:
    """Whether only typing errors, separators, or words left off an end tell two names apart.

    Names are compared word by word, since a shared prefix and unit say nothing about the word
    between them: `max_size_mb` is no misspelling of `max_memory_mb`.
    """
    if len(typed) != len(known) and _likeness("".join(typed), "".join(known)) >= 0.8:
        return True
    shorter, longer = sorted((typed, known), key=len)
    ends = (longer[: len(shorter)], longer[len(longer) - len(shorter) :])
    return 2 * len(shorter) >= len(longer) and any(all(map(_is_typo, shorter, end)) for end in ends)


def _is_typo(one: str, other: str) -> bool:
    """Whether two words have the same letters, or at least three quarters of them in order."""
    return set(one) == set(other) or _likeness(one, other) >= 0.75


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one, other).ratio()
