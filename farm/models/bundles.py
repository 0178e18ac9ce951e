"""MediaPipe's `.task` bundles, which are zip archives of models and of further bundles."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from farm.models import foreign, formats
from farm.records.errors import ModelError, nearest
from farm.records.files import File

SUFFIX = ".task"
MAX_BYTES = 4 << 30
_MAX_DEPTH = 4
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)


def models(path: Path) -> dict[str, File]:
    """The models of a bundle by name, or the one that `bundle.task/member.tflite` selects.

    A name is the member's path without suffixes, such as `face_detector`. The result is empty if
    the path does not lead to a whole bundle, so that it is treated as any other model file.
    """
    bundle = next((one for one in (path, *path.parents) if _is_bundle(one)), None)
    if bundle is None or foreign.is_mediapipe_language_model(bundle, bundle.name):
        return {}
    try:
        with bundle.open("rb") as stream:
            found = dict(_members(bundle, stream, MAX_BYTES, _MAX_DEPTH))
    except _DAMAGE:
        return {}
    if bundle == path:
        return found
    wanted = _name(path.relative_to(bundle).as_posix())
    if wanted not in found:
        raise ModelError(f"{bundle} has no model {wanted!r}. {nearest(wanted, found)}")
    return {wanted: found[wanted]}


def stem(path: Path) -> str:
    """The name of the bundle that `path` is, or leads into."""
    return next(one.stem for one in (path, *path.parents) if _is_bundle(one))


def one_model(path: Path) -> File:
    """The file at `path`, for the commands that work on a single model."""
    found = models(path)
    if len(found) > 1:
        raise ModelError(
            f"{path} holds {len(found)} models: {', '.join(found)}. "
            f"Name one, as in {path / next(iter(found))}."
        )
    return next(iter(found.values())) if found else formats.whole(File.at(path))


def _is_bundle(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and path.is_file()


def _is_tflite(stream: IO[bytes]) -> bool:
    stream.seek(0)
    return stream.read(8)[4:] == b"TFL3"


def _name(member: str) -> str:
    parts = PurePosixPath(member).parts
    return "/".join(part.removesuffix(".tflite").removesuffix(SUFFIX) for part in parts)


def _members(
    bundle: Path, stream: IO[bytes], max_bytes: int, depth: int
) -> Iterator[tuple[str, File]]:
    # A model with metadata ends in a zip archive of its label files, and is not a bundle.
    if not depth or _is_tflite(stream) or not zipfile.is_zipfile(stream):
        return
    with zipfile.ZipFile(stream) as archive:
        members = sorted(archive.infolist(), key=lambda info: info.filename)
        if sum(info.file_size for info in members) > max_bytes:
            raise ModelError(
                f"{bundle} unpacks to more than {MAX_BYTES >> 30} GiB, which is the limit. "
                "Unzip it, and give the models one by one."
            )
        for info in members:
            name, content = _name(info.filename), archive.read(info)
            if _is_tflite(io.BytesIO(content)):
                yield name, File.of(PurePosixPath(info.filename).name, content)
            elif info.filename.endswith(SUFFIX):
                inner = _members(bundle, io.BytesIO(content), max_bytes // len(members), depth - 1)
                yield from ((f"{name}/{member}", file) for member, file in inner)
