"""The patterns with which a suite names models, delegates and phones."""

from fnmatch import fnmatchcase


def matches(pattern: str, text: str) -> bool:
    """A pattern may have `*` and `?`, and any letter case. Brackets are only brackets."""
    return fnmatchcase(text.casefold(), pattern.casefold().replace("[", "[[]"))
