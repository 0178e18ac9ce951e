"""Files and tensors' bytes, in chunks, addressed by SHA-256."""

import hashlib
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from sqlalchemy import Connection, select, update

from farm.records import transfers
from farm.records.cases import Case
from farm.records.errors import FarmError
from farm.records.files import File, chunks_of, files_in, remember_place, write_atomically
from farm.store import tables
from farm.store.database import Store

_CHUNK_BYTES = 4 << 20


class Gone(FarmError):
    """A file is not in the database, or not whole."""


def keep(store: Store, record: object) -> None:
    """Store every file that `record` mentions, unless it is there."""
    for file in {file.sha256: file for file in _to_store(record)}.values():
        with store.writing() as connection:
            if _claim(store, connection, file.sha256, file.size):
                chunks = chunks_of(file.path, f"Storing {file.name}", _CHUNK_BYTES)
                if _write(connection, file.sha256, chunks) != file.sha256:
                    raise FarmError(f"{file.path} changed while it was read. Run again.")


def _to_store(record: object) -> Iterator[File]:
    """All but the models of which a case keeps only the hash. Those are found where they lie."""
    cases = [one for one in record if isinstance(one, Case)] if isinstance(record, list) else []
    hashed = [case for case in cases if case.model.keep == "hash"]
    models = {file for case in hashed for file in (case.model.path, case.source) if file}
    for file in models:
        remember_place(file)
    models -= {case.model.path for case in cases if case.model.keep == "file"}
    return (file for file in files_in(record) if file not in models)


def keep_bytes(store: Store, connection: Connection, content: bytes) -> str:
    """Store `content` within the caller's transaction, and return its hash."""
    sha256 = hashlib.sha256(content).hexdigest()
    if _claim(store, connection, sha256, len(content)):
        starts = range(0, len(content), _CHUNK_BYTES)
        _write(connection, sha256, (content[start : start + _CHUNK_BYTES] for start in starts))
    return sha256


def restore(store: Store, record: object) -> None:
    """See that every file of a record from the store is on this machine. Raises Gone."""
    for file in files_in(record):
        if not file.path.exists():
            chunks = transfers.metered(_chunks(store, file), f"Fetching {file.name}", file.size)
            write_atomically(file.path, chunks)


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


def _write(connection: Connection, sha256: str, chunks: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for number, content in enumerate(chunks):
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
            f"{file.name} ({file.sha256[:12]}) is no longer in the database: it was pruned or "
            "is damaged, or only its hash was kept. Run the suite with that file on this machine."
        )
