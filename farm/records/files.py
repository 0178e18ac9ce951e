"""Files, identified by their content, and the local cache that holds them."""

import dataclasses
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from farm.records import transfers
from farm.records.errors import UsageError

_CHUNK_BYTES = 1 << 20

# The bytes of a file from a device. Those of a large one are a view of a file on disk.
Content = bytes | memoryview


def cache_dir(part: str) -> Path:
    """A folder of the cache. Everything in the cache can be made again."""
    import platformdirs  # `farm --help` imports this module, and needs no cache.

    folder = Path(os.environ.get("FARM_CACHE") or platformdirs.user_cache_dir("tflite-farm")) / part
    folder.mkdir(parents=True, exist_ok=True)
    return folder.absolute()


def data_dir(name: str) -> Path:
    """A shipped folder, such as `reports`: inside an installed package, or beside a checkout's."""
    package = Path(__file__).resolve().parents[1]
    installed = package / "_data" / name
    return installed if installed.is_dir() else package.parent / name


def user_path(text: str) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, this lets `~old.tflite` be a file's name."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def readable(name: str) -> str:
    """A file's name as storable text, with each byte that is not UTF-8 written as in `\\xe9`."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Readers of `path` see its old content or all of the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".part-") as folder:
        part = Path(folder) / "part"
        with part.open("wb") as stream:
            stream.writelines(chunks)
        part.replace(path)


def chunks_of(path: Path, title: str, chunk_bytes: int = _CHUNK_BYTES) -> Iterator[bytes]:
    """A file's content, piece by piece. For a large file, `title` heads a progress bar."""
    with path.open("rb") as stream:
        chunks = iter(lambda: stream.read(chunk_bytes), b"")
        yield from transfers.metered(chunks, title, os.fstat(stream.fileno()).st_size)


def digest_of(path: Path) -> tuple[str, int]:
    """A file's SHA-256 and size. A large file is read again only after it has been written to."""
    path, stamp = path.absolute(), _stamp(path)
    is_large = stamp[0] >= transfers.LARGE_BYTES
    if is_large and (known := _recalled(_key_of(path))):
        _remember(known[0], path, stamp)  # Its hash may have led to a copy that is gone by now.
        return known[0], stamp[0]
    digest, size = hashlib.sha256(), 0
    for chunk in chunks_of(path, f"Hashing {readable(path.name)}"):
        digest.update(chunk)
        size += len(chunk)
    if is_large:
        _remember(digest.hexdigest(), path, stamp)
    return digest.hexdigest(), size


def remember_place(file: "File") -> None:
    """Lets a record from the store find a user's file where it lies, as a large one is found."""
    if file.origin and (stamp := _stamp(file.origin)) and digest_of(file.origin)[0] == file.sha256:
        _remember(file.sha256, file.origin, stamp)


def _stamp(path: Path) -> list[int]:
    """The file's size, and then what else changes whenever it is written to or replaced."""
    status = path.stat()
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def _key_of(path: Path) -> str:
    return f"path-{hashlib.sha256(os.fsencode(path)).hexdigest()}"


def _remember(sha256: str, path: Path, stamp: list[int]) -> None:
    entry = json.dumps([sha256, str(path), stamp]).encode()
    for key in (_key_of(path), sha256):
        write_atomically(cache_dir("places") / key, [entry])


def _recalled(key: str) -> tuple[str, Path] | None:
    """The hash and the path of a remembered file, unless that has changed since."""
    with suppress(OSError, ValueError):
        sha256, name, stamp = json.loads((cache_dir("places") / key).read_bytes())
        if _stamp(Path(name)) == stamp:
            return sha256, Path(name)
    return None


@dataclass(frozen=True)
class File:
    """Content with a name. Its bytes are at `path`: the user's own file, or the cache."""

    name: str
    sha256: str
    size: int
    origin: Path | None = field(default=None, compare=False)

    @property
    def path(self) -> Path:
        if self.origin:
            return self.origin
        cached = cache_dir("files") / self.sha256
        known = None if cached.exists() else _recalled(self.sha256)
        return known[1] if known else cached

    @classmethod
    def at(cls, path: Path) -> Self:
        """A user's file, left where it is."""
        try:
            sha256, size = digest_of(path)
            if (text := str(path.absolute())) == readable(text):
                return cls(path.name, sha256, size, path.absolute())
            # Interpreters take only paths in UTF-8, so this file is used from the cache.
            if not (cached := cache_dir("files") / sha256).exists():
                write_atomically(cached, chunks_of(path, f"Copying {readable(path.name)}"))
            return cls(readable(path.name), sha256, size)
        except OSError as error:
            dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
            link = f", a link to {path.readlink()}" if dangling else ""
            raise UsageError(f"{path}{link}: {error.strerror}. Check the path.") from error

    @classmethod
    def of(cls, name: str, content: bytes) -> Self:
        """A file of our own making, kept in the cache."""
        file = cls(name, hashlib.sha256(content).hexdigest(), len(content))
        if not file.path.exists():
            write_atomically(file.path, [content])
        return file

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        """A suite gives a file as a path from its own folder. The store gives it by its hash."""
        from pydantic_core import core_schema

        def read(value: Any, info: Any) -> "File":
            if isinstance(value, File):
                return value
            if not info.context:
                return cls(value["name"], value["sha256"], value["size"])
            if not isinstance(value, str):
                raise ValueError("should be a path in quotes")
            return cls.at(info.context["folder"] / user_path(value))

        return core_schema.with_info_plain_validator_function(
            read,
            serialization=core_schema.plain_serializer_function_ser_schema(
                lambda file: {"name": file.name, "sha256": file.sha256, "size": file.size}
            ),
        )


def files_in(record: object) -> Iterator[File]:
    """Every file that a record mentions, at any depth."""
    if isinstance(record, File):
        yield record
    elif dataclasses.is_dataclass(record):
        for member in dataclasses.fields(record):
            yield from files_in(getattr(record, member.name))
    elif isinstance(record, Mapping | tuple | list):
        for item in record.values() if isinstance(record, Mapping) else record:
            yield from files_in(item)
