"""A data set that is a CSV file with the columns `file` and `label`."""

import csv
import io
import os
import re
from itertools import islice, product
from pathlib import Path

from farm.models.datasets.index import Index, with_classes
from farm.records.errors import UsageError

_FILE_COLUMNS = ("file", "filename", "filepath", "path", "imagepath", "image")
_LABEL_COLUMNS = ("label", "class", "category")
_SEPARATORS = ",;\t|"
_TITLE_LINES = 50
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # all that spreadsheets and editors save as


def text_of(content: bytes, name: object) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1).best()
    if match is None or "\0" in str(match):
        raise UsageError(f"{name} is not text. Save it in UTF-8; a workbook cannot be read.")
    return str(match)


def read(path: Path, images: Path | None) -> Index:
    """Without a column of labels, the file must have no other than that of the samples."""
    lines = io.StringIO(text_of(path.read_bytes(), path), newline=None).readlines()
    start, separator, names = _header(path, lines)
    file_at = next(names.index(name) for name in _FILE_COLUMNS if name in names)
    label_at = next((names.index(name) for name in _LABEL_COLUMNS if name in names), None)
    if label_at is None and sum(map(bool, names)) > 1:
        raise UsageError(
            f"{path}, line {start}: there is no column `label` among {', '.join(names)}. Rename "
            "the one that has the labels."
        )
    files, written = [], []
    rows = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row] + [""] * len(names)
            if not any(cells) or list(map(_plain, row)) == names:
                continue
            label = "none" if label_at is None else cells[label_at]
            if not (cells[file_at] and label) or any(cells[len(names) :]):
                raise UsageError(
                    f"{path}, line {start + rows.line_num}: {separator.join(row)!r:.80} is not one "
                    "file with one label. Mend or remove that line."
                )
            files.append(cells[file_at].replace("\\", "/"))
            written.append(label)
    except csv.Error as error:
        raise UsageError(f"{path}, line {start + rows.line_num}: {error}. Mend it.") from None
    if not files:
        raise UsageError(f"{path} lists no samples. Add a line for each.")
    places = [images] if images else [path.parent, path.parent / "images"]
    folder = folder_of(path, files, places)
    if label_at is None:
        return Index("none", folder, files)
    classes, labels = with_classes(written)
    return Index("classes", folder, files, classes=classes, labels=labels)


def folder_of(path: Path, files: list[str], places: list[Path]) -> str:
    """The first of the places that has any of the first files, as a path from `path`."""
    having = (place for place in places if any((place / name).exists() for name in files[:20]))
    return Path(os.path.relpath(next(having, places[0]), path)).as_posix()


def _plain(cell: str) -> str:
    return re.sub(r"[\W_]+", "", cell).casefold()


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of the header's line, the separator, and the names of the columns."""
    found = []
    for (number, line), separator in product(
        enumerate(islice(lines, _TITLE_LINES), 1), _SEPARATORS
    ):
        cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
        names = list(map(_plain, cells))
        if set(names) & set(_FILE_COLUMNS):
            found.append((number, separator, names))
    if not found:
        raise UsageError(f"{path} has no column `file`. Start it with the line: file,label")
    return max(found, key=lambda header: bool(set(header[2]) & set(_LABEL_COLUMNS)))
