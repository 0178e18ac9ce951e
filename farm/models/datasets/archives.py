"""A data set that is an .npz. Its arrays are read a row at a time, however large they are."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from farm.models.datasets.index import Index, with_classes
from farm.records.errors import UsageError

LABEL_KEYS = ("label", "labels", "y")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OSError)


class ArrayRows:
    """One array of an archive. Rows are read fastest in their order."""

    def __init__(self, stream: IO[bytes]) -> None:
        formats = np.lib.format
        is_first = formats.read_magic(stream) == (1, 0)
        read = formats.read_array_header_1_0 if is_first else formats.read_array_header_2_0
        self.shape, by_column, self.dtype = read(stream)
        if self.dtype.hasobject:
            raise ValueError("it holds pickled objects, which are not loaded")
        self._stream, self._start = stream, stream.tell()
        # An array that is stored by column has no row in one piece.
        self._whole = self.whole(order="F") if by_column else None

    def row(self, number: int) -> NDArray[Any]:
        if self._whole is not None:
            return np.asarray(self._whole[number])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        if self._stream.tell() != self._start + number * size:
            self._stream.seek(self._start + number * size)
        return np.frombuffer(self._stream.read(size), self.dtype).reshape(self.shape[1:])

    def whole(self, order: Any = "C") -> NDArray[Any]:
        if getattr(self, "_whole", None) is not None:
            return np.asarray(self._whole)
        self._stream.seek(self._start)
        return np.frombuffer(self._stream.read(), self.dtype).reshape(self.shape, order=order)


def arrays(path: Path, name: object) -> dict[str, ArrayRows]:
    """The arrays by their keys. The file stays open for as long as any of them is in use."""
    with _reading(name), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        return {m.removesuffix(".npy"): ArrayRows(archive.open(m)) for m in members}


def label_key(found: dict[str, ArrayRows]) -> str | None:
    return next((key for wanted in LABEL_KEYS for key in found if key.lower() == wanted), None)


def read(path: Path) -> Index:
    with _reading(path), zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} is damaged")
    found = arrays(path, path)
    key = label_key(found)
    counts = {name: array.shape[0] if array.shape else 0 for name, array in found.items()}
    if not found.keys() - {key} or len(set(counts.values())) > 1 or not min(counts.values()):
        listed = ", ".join(f"{name} {list(one.shape)}" for name, one in found.items()) or "no array"
        raise UsageError(
            f"{path} holds {listed}. It needs an array for each input and one named `label`, all "
            "with one row for each sample."
        )
    rows = list(range(min(counts.values())))
    for name, array in found.items():
        for row in rows if array.dtype.kind == "f" else ():
            if np.isnan(array.row(row)).any():
                raise UsageError(f"{path}: row {row} of {name!r} has NaN. Mend or remove it.")
    if key is None:
        return Index("none", rows=rows)
    if (written := _classes(found[key])) is None:
        return Index("values", rows=rows)
    classes, labels = with_classes(written)
    return Index("classes", rows=rows, classes=classes, labels=labels)


def _classes(array: ArrayRows) -> list[str] | None:
    """The class of each sample, if the labels are whole numbers, names or one-hot rows."""
    if len(array.shape) > 2:
        return None
    labels = array.whole().reshape(array.shape[0], -1)
    if labels.dtype.kind in "SU":
        texts = labels[:, 0].tolist() if labels.shape[1] == 1 else []
        return [t.decode(errors="replace") if isinstance(t, bytes) else t for t in texts] or None
    if labels.dtype.kind not in "fiub" or not np.isfinite(labels).all() or (labels % 1).any():
        return None
    if labels.shape[1] == 1:
        return [str(int(label)) for label in labels[:, 0]]
    is_one_hot = np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
    return list(map(str, labels.argmax(axis=1))) if is_one_hot else None


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise UsageError(
            f"{name} cannot be read as an .npz: {error}. Save it again with numpy.savez."
        ) from None
