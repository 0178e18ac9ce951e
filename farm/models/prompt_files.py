"""Files of prompts: plain text with one on each line, JSON, JSON Lines, or a table."""

import csv
import io
import json
from pathlib import PurePath
from typing import Any

from farm.records.errors import UsageError
from farm.records.files import File

SUFFIXES = (".txt", ".md", ".json", ".jsonl", ".csv", ".tsv")
_MAX_BYTES = 16 << 20
_KEYS = ("prompt", "prompts", "text")


def read(file: File) -> list[str]:
    """The prompts in their order. Raises UsageError if there is none."""
    suffix = PurePath(file.name).suffix.lower()
    if suffix not in SUFFIXES:
        raise UsageError(
            f"{file.name} is given to a language model, which takes only prompts. Name a file "
            f"that ends in {', '.join(SUFFIXES)}."
        )
    text = text_of(file)
    try:
        if suffix == ".json":
            found = _in_json(json.loads(text))
        elif suffix == ".jsonl":
            lines = filter(str.strip, text.split("\n"))
            found = _in_json([json.loads(line) for line in lines])
        elif suffix in (".csv", ".tsv"):
            found = _in_table(text)
        else:
            found = [text.strip()] if suffix == ".md" else list(map(str.strip, text.split("\n")))
    except (ValueError, csv.Error, RecursionError) as error:
        raise UsageError(f"{file.name} cannot be read as prompts: {error}. Mend it.") from error
    if not (found := [prompt for prompt in found if prompt.strip()]):
        raise UsageError(f"{file.name} holds no prompt. Write at least one.")
    return found


def text_of(file: File) -> str:
    """A user's text file in any usual encoding, with plain line ends."""
    from charset_normalizer import from_bytes

    if file.size > _MAX_BYTES:
        raise UsageError(f"{file.name} is over {_MAX_BYTES >> 20} MiB, the limit. Use less text.")
    decoded = from_bytes(file.path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if decoded is None:
        raise UsageError(f"{file.name} is not text. Save it as UTF-8.")
    return io.StringIO(str(decoded).removeprefix("\ufeff"), newline=None).read()


def _in_json(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    if isinstance(value, list):
        return [prompt for item in value for prompt in _in_json(item)]
    named = {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
    for key in _KEYS:
        if key in named:
            return _in_json(named[key])
    raise ValueError('each must be a string, or an object with the key "prompt"')


def _in_table(text: str) -> list[str]:
    """The cells below the heading `prompt`. The separator is the one that sets that apart."""
    tables = [list(csv.reader(io.StringIO(text), delimiter=one)) for one in "\t;,"]
    for rows in sorted(tables, key=lambda rows: -max(map(len, rows[:1]), default=0)):
        for at, row in enumerate(rows):
            headings = [cell.strip().lower() for cell in row]
            for column in (headings.index(key) for key in _KEYS if key in headings):
                below = rows[at + 1 :]
                if any("".join(cells[len(row) :]).strip() for cells in below):
                    break
                return [cells[column].strip() for cells in below if len(cells) > column]
    raise ValueError("it needs a column `prompt`, with quotes around cells that hold a separator")
