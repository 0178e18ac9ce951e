"""The suite file's tables and keys: as the records define and the manual describes them."""

import re
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from farm.records.files import data_dir
from farm.records.setting import Setting
from farm.records.suites import Suite

# The file gives these as `[runners.NAME]` tables, although the record holds a list.
_NAMED_TABLES = ("runtimes", "runners")


class KeyRow(NamedTuple):
    """A key's row in the manual, in Markdown."""

    default: str
    meaning: str


def tables(record: Any = Suite, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each table's path, such as `models.outputs.NAME`, with its record."""
    yield path, record
    hints = get_type_hints(record)
    for field in fields(record):
        hint = hints[field.name]
        named = get_origin(hint) is dict or (record is Suite and field.name in _NAMED_TABLES)
        inner_path = f"{path}.{field.name}{'.NAME' if named else ''}".lstrip(".")
        for inner in settings_in(hint):
            yield from tables(inner, inner_path)


def settings_in(hint: Any) -> list[Any]:
    """The tables that a type annotation mentions."""
    if isinstance(hint, type) and issubclass(hint, Setting):
        return [hint]
    return [inner for argument in get_args(hint) for inner in settings_in(argument)]


def manual() -> dict[str, dict[str, KeyRow]]:
    """The rows of the suite's reference page, by the path in their heading and by key."""
    page = (data_dir("docs") / "reference" / "suite.md").read_text(encoding="utf-8")
    rows: dict[str, dict[str, KeyRow]] = {}
    path = ""
    for line in page.splitlines():
        if heading := re.match(r"#+ `\[+([\w.]+)\]+`", line):
            path = heading[1]
        elif row := re.fullmatch(r"\| (`.+?`) \|(.*?)\| (.*) \|", line):
            for key in re.findall(r"`(\w+)[^`]*`", row[1]):
                rows.setdefault(path, {})[key] = KeyRow(row[2].strip(), row[3])
    return rows
