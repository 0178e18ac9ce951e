"""Files and tensors' bytes, in chunks, addressed by SHA-256."""

import hashlib
import io
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import BinaryIO

from sqlalchemy import Connection, select, update

from farm.records.errors import FarmError
from farm.records.files import File, files_in, write_atomically
from farm.store import tables
from farm.store.database import Store

_CHUNK_BYTES = 4 << 20


class Gone(FarmError):
    """A file is not in the database, or not whole."""


def keep(store: Store, record: object) -> None:
    """Store every file that `record` mentions, unless it is there."""
    for file in {file.sha256: file for file in files_in(record)}.values():
        with store.writing() as connection:
            if _claim(store, connection, file.sha256, file.size):
                with file.path.open("rb") as stream:
                    if _write(connection, file.sha256, stream) != file.sha256:
                        raise FarmError(f"{file.path} changed while it was read. Run again.")


def keep_bytes(store: Store, connection: Connection, content: bytes) -> str:
    """Store `content` within the caller's transaction, and return its hash."""
    sha256 = hashlib.sha256(content).hexdigest()
    if _claim(store, connection, sha256, len(content)):
        _write(connection, sha256, io.BytesIO(content))
    return sha256


def restore(store: Store, record: object) -> None:
    """See that every file of a record from the store is on this machine. Raises Gone."""
    for file in files_in(record):
        if not file.path.exists():
            write_atomically(file.path, _chunks(store, file))


def read(store: Store, sha256: str) -> bytes:
    return b"".join(_chunks(store, File("A stored tensor", sha256, 0)))


def _claim(store: Store, connection: Connection, sha256: str, size: int) -> bool:
    """Whether the caller must write the content. Marks it as used either way."""
    now = datetime.now(UTC)
    touch = update(tables.files).where(tables.files.c.sha256 == sha256).values(used_at=now)
    if connection.execute(touch).rowcount:
        return False
    add = store.addition(tables.files).returning(tables.files.c.sha256)
    return bool(connection.scalar(add, {"sha256": sha256, "size": size, "used_at": now}))


def _write(connection: Connection, sha256: str, stream: BinaryIO) -> str:
    digest = hashlib.sha256()
    for number, content in enumerate(iter(lambda: stream.read(_CHUNK_BYTES), b"")):
        digest.update(content)
        row = {"sha256": sha256, "number": number, "content": content}
        connection.execute(tables.chunks.insert(), row)
    return digest.hexdigest()


def _chunks(store: Store, file: File) -> Iterator[bytes]:
    chunks, digest = tables.chunks.c, hashlib.sha256()
    query = select(chunks.content).where(chunks.sha256 == file.sha256).order_by(chunks.number)
    with store.reading() as connection:
        for content in connection.scalars(query.execution_options(yield_per=1)):
            digest.update(content)
            yield content
    if digest.hexdigest() != file.sha256:
        raise Gone(
            f"{file.name} ({file.sha256[:12]}) is no longer in the database: it was pruned, or is "
            "damaged. Run the suite with that file to store it again."
        )
