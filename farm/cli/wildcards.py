"""Lets `--inputs photos/*.png` work although the shell turns it into many words."""

from pathlib import Path

from farm.models import sample_files
from farm.records.errors import FarmError

_FILE_OPTIONS = ("--inputs", "--outputs")


def repeat_options(words: list[str]) -> list[str]:
    """The command line with `--inputs a.png b.png` written as `--inputs a.png --inputs b.png`.

    Models and suites may follow the files, and are left as arguments.
    """
    written: list[str] = []
    option = first = ""
    for word in words:
        if option and not first:
            first = word
        elif option and _is_sample(word, first):
            written.append(option)
        else:
            name, _, first = word.partition("=")
            option = name if name in _FILE_OPTIONS and "--" not in written else ""
        written.append(word)
    return written


def _is_sample(word: str, first: str) -> bool:
    path = Path(word)
    if word.startswith("-"):
        return False
    if sample_files.describes_itself(word):
        return True
    return path.suffix == Path(first).suffix and path.is_file() and not _is_model(path)


def _is_model(path: Path) -> bool:
    """Raw tensors and models are both often named `.bin`, so the content decides."""
    from farm.models import formats
    from farm.records.files import File

    try:
        formats.of(File.at(path))
    except FarmError:
        return False
    return True
