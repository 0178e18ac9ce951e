"""The files of an ONNX model. A model with external data travels as one archive.

The archive is the model's `File`, so that its hash and its size cover the weights, and the store,
the fleet and the gate need not know that there were several files.
"""

import mmap
import re
import shutil
import zipfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Literal

from filelock import FileLock

from farm.models import foreign
from farm.models.onnx import extra
from farm.records.errors import ModelError
from farm.records.files import File, cache_dir, write_atomically

GRAPH = "farm-model.onnx"
_ORT_FILE = "farm-model.ort"
_WEIGHTS = "farm-weights-{}"
_MEMBER = re.compile(r"farm-model\.onnx|farm-weights-\d+")
# A ModelProto starts with its IR version, followed by the tag of another of its fields.
_PROTOBUF_START = re.compile(rb"\x08[\x01-\x7f][\x12\x1a\x22\x28\x32\x3a\x42]")
_CHUNK_BYTES = 1 << 20


def kind_of(file: File, head: bytes | None = None) -> Literal["onnx", "ort", "archive"] | None:
    if head is None:
        with file.path.open("rb") as stream:
            head = stream.read(8)
    if head[4:8] == b"ORTM":
        return "ort"
    if _PROTOBUF_START.match(head):
        return "onnx"
    members = foreign.archive_members(file, head)
    return "archive" if GRAPH in members and all(map(_MEMBER.fullmatch, members)) else None


def parts(file: File) -> dict[str, File]:
    """The files that a runtime needs side by side, by name. The first is the one to load."""
    if (kind := kind_of(file)) != "archive":
        return {_ORT_FILE if kind == "ort" else GRAPH: file}
    folder = cache_dir("unpacked") / file.sha256
    with zipfile.ZipFile(file.path) as archive, FileLock(folder.with_suffix(".lock")):
        names = [GRAPH, *(name for name in archive.namelist() if name != GRAPH)]
        for name in (name for name in names if not (folder / name).exists()):
            with archive.open(name) as stream:
                write_atomically(folder / name, iter(lambda: stream.read(_CHUNK_BYTES), b""))
    return {name: _hashed(folder / name) for name in names}


def main_path(file: File) -> Path:
    return next(iter(parts(file).values())).path


def gather(file: File) -> File:
    """The model with its external data as one file. A faulty one is left for `describe` to name."""
    if kind_of(file) != "onnx" or not extra.installed() or not _mentions_location(file):
        return file
    from farm.models.onnx import loading

    try:
        model = loading.parse(file.path, file.name)
        paths = loading.external_data(model, file.path, file.name)
    except ModelError:
        return file
    if not paths:
        return file
    # The files get plain names, since a device's working folder has no subfolders.
    names = {location: _WEIGHTS.format(number) for number, location in enumerate(paths)}
    loading.relocate(model, names)
    members = {GRAPH: File.of(GRAPH, model.SerializeToString(deterministic=True))}
    members |= {names[location]: File.at(path) for location, path in paths.items()}
    packed = File.at(_archive(members))
    return File(file.name, packed.sha256, packed.size, packed.origin)


def _archive(members: Mapping[str, File]) -> Path:
    """The same members always give the same bytes."""
    listing = File.of("members", " ".join(one.sha256 for one in members.values()).encode())
    path = cache_dir("unpacked") / f"{listing.sha256}.zip"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            with zipfile.ZipFile(path.with_suffix(".part"), "w") as archive:
                for name, member in members.items():
                    with (
                        member.path.open("rb") as source,
                        archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as target,
                    ):
                        shutil.copyfileobj(source, target, _CHUNK_BYTES)
            path.with_suffix(".part").replace(path)
    return path


def _mentions_location(file: File) -> bool:
    """Every reference to external data has this key, so most models need not be parsed."""
    with (
        file.path.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return content.find(b"\x0a\x08location") >= 0


@lru_cache(maxsize=256)
def _hashed(path: Path) -> File:
    return File.at(path)
