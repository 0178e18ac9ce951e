"""Reading a suite file together with the files that it includes."""

import tomllib
from pathlib import Path
from typing import Any

from farm.records.errors import UsageError
from farm.records.files import user_path
from farm.records.suites import Suite
from farm.suite import limits, shorthand, spelling

Document = dict[str, Any]

MAX_SUITE_BYTES = 4 << 20
_ADDED_UP = ("models", "budgets", "expect")
_NAMED_BY_USERS = ("variants", "notify")  # Their keys keep their spelling.
_REPLACED_WHOLE = ("runtimes", "runners", "devices")


def read(path: Path) -> Document:
    """One file's own keys. Its errors do not name it."""
    try:
        if path.stat().st_size > MAX_SUITE_BYTES:
            raise UsageError(f"a suite may have {MAX_SUITE_BYTES >> 20} MB at most. Split it.")
        return shorthand.plural(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise UsageError(f"{error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise UsageError("it is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"it is not valid TOML: {error}. Mend that line.") from None


def read_whole(path: Path) -> Document:
    """A file's keys on top of those of the files that it includes, each of which counts once."""
    return _with_included(path.absolute(), (), set())


def _with_included(path: Path, including: tuple[Path, ...], seen: set[Path]) -> Document:
    own, merged = read(path), Document()
    chain = (*including, path.resolve())
    for pattern in spelling.as_list(own.pop("include", [])):
        if not isinstance(pattern, str):
            raise UsageError('include needs paths in quotes, as in include = ["common.toml"].')
        for name in spelling.matches(pattern, path.parent):
            other = path.parent / user_path(name)
            if other.resolve() in chain:
                raise UsageError(f"it includes {name}, which includes it. Remove one of the two.")
            if other.resolve() not in seen:
                seen.add(other.resolve())
                merged = _merged(merged, _included(other, chain, seen))
    return _merged(merged, own)


def _included(path: Path, including: tuple[Path, ...], seen: set[Path]) -> Document:
    """An included file with its paths made absolute, since they count from its own folder."""
    try:
        full = shorthand.expand(_with_included(path, including, seen), path.parent)
        full.pop("name", None)
        return Document(spelling.tidy(limits.expand(full), Suite, path.parent))
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _merged(earlier: Document, later: Document) -> Document:
    merged = {**earlier, **later}
    for name in earlier.keys() & later.keys():
        old, new = earlier[name], later[name]
        if name in _ADDED_UP:
            merged[name] = [*spelling.as_list(old), *spelling.as_list(new)]
        elif isinstance(old, dict) and isinstance(new, dict) and name not in _REPLACED_WHOLE:
            merged[name] = old | (new if name in _NAMED_BY_USERS else spelling.keys(new))
    return merged
