"""The files of `--markdown` and `--junit`, which must never be left with an earlier verdict."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from farm.records.files import write_atomically

_OPTIONS = ("--markdown", "--junit")


def named_in(words: Sequence[str]) -> dict[str, Path]:
    """The files by option. They are read from the bare words, which Click may yet refuse."""
    pairs = [*pairwise(words), *(word.partition("=")[::2] for word in words)]
    return {
        name: Path(path) for name, path in pairs if name in _OPTIONS and path[:2] not in ("", "--")
    }


def write(path: Path, text: str) -> None:
    """Replace a file at once. A device or a pipe, such as /dev/stdout, is simply written to."""
    if path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
    else:
        write_atomically(path.resolve(), [text.encode()])


def write_no_verdict(files: dict[str, Path], reason: str) -> None:
    """Say in the files why there is no verdict."""
    if not files:
        return
    from farm.reports import junit, markdown

    for option, path in files.items():
        module = markdown if option == "--markdown" else junit
        with suppress(OSError):  # The command has its own error to report.
            if path.is_file() or not path.exists():
                write(path, module.render_no_verdict(reason))
