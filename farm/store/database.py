"""The connection to SQLite or PostgreSQL."""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, make_url
from sqlalchemy.dialects import sqlite

from farm.records.errors import FarmError, StoreError, UsageError
from farm.store import migrations

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

    Insert = sqlite.Insert | postgresql.Insert

DEFAULT_PATH = Path(".farm/farm.db")
_BUSY_TIMEOUT_S = 60
_CONNECT_TIMEOUT_S = 10
_NOT_PERMITTED = "42501"  # PostgreSQL's code
# Many workers share one server, whose default limit is 100 connections.
_POOL_SIZE = 4
_EXPECTED = (FarmError, OSError)


class Store:
    """An open database. Threads may share it."""

    def __init__(self, url: str | None) -> None:
        self.url = _parse(url)
        self.path = _path(self.url)  # the SQLite file, or None for PostgreSQL
        self.read_only = bool(self.path and self.path.exists() and not _is_writable(self.path))
        self.engine = _engine(_unchanging(self.path) if self.path and self.read_only else self.url)
        self._copy: tempfile.TemporaryDirectory[str] | None = None
        self._additions: dict[Table, Insert] = {}
        # SQLite has one writer at a time, and a thread that finds it busy sleeps, not queues.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self.path else nullcontext()

    @classmethod
    def open(
        cls, url: str | None = None, create: bool = True, upgrade: bool = False, backup: bool = True
    ) -> Self:
        """Open a URL or an SQLite file's path, and see that its tables are this release's."""
        store = cls(url)
        if store.path and not store.path.exists():
            if not create:
                raise UsageError(
                    f"There is no database at {store.path}. Measure something with `farm run` "
                    "first, or name the database with --db."
                )
            try:
                store.path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise UsageError(
                    f"{store.path.parent}: {error.strerror}. Name another place with --db."
                ) from error
        try:
            with store._translated():
                path = store._readable_copy() if store.read_only else store.path
                migrations.ensure_current(store.engine, store.name, path, upgrade, backup)
        except BaseException:
            store.close()
            raise
        return store

    @classmethod
    @contextmanager
    def existing(cls, url: str | None = None) -> Iterator[Self | None]:
        """Open a database as `open` does, but give None rather than create an SQLite file."""
        path = _path(_parse(url))
        if path and not path.exists():
            yield None
        else:
            with cls.open(url) as store:
                yield store

    @property
    def name(self) -> str:
        """The database's name for messages and reports. It never has a password or a query."""
        return str(self.path or self.url.set(drivername="postgresql", query={}))

    @property
    def file(self) -> Path | None:
        """The SQLite file that is being read, which may be a copy of `path`."""
        return Path(self._copy.name, self.path.name) if self._copy and self.path else self.path

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._translated(), self.engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction. Do not nest two."""
        if self.read_only:
            raise UsageError(
                f"{self.name} or its folder is read-only. Make it writable, or name another "
                "database with --db."
            )
        with self._turn, self._translated(), self.engine.begin() as connection:
            if self.path:
                # A transaction that reads first cannot wait for another process's write to end.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def insert(self, table: Table) -> "Insert":
        """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
        if self.path:
            return sqlite.insert(table)
        from sqlalchemy.dialects import postgresql  # Slow to import, and SQLite has no use for it.

        return postgresql.insert(table)

    def addition(self, table: Table) -> "Insert":
        """An INSERT that skips rows which are there. Building one costs more than using it."""
        if table not in self._additions:
            self._additions[table] = self.insert(table).on_conflict_do_nothing()
        return self._additions[table]

    def close(self) -> None:
        self.engine.dispose()
        if self._copy:
            self._copy.cleanup()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if self.path and isinstance(error, Exception) and not isinstance(error, _EXPECTED):
                self._refuse_if_damaged()
        finally:
            self.close()

    def _refuse_if_damaged(self) -> None:
        """SQLite reads some damage as wrong values, which would then look like a bug of ours."""
        with self.reading() as connection:
            found = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
            if found != "ok":
                raise sqlite3.DatabaseError(found.splitlines()[-1])

    def _readable_copy(self) -> Path | None:
        """The file to read in place of a read-only one, which may be that file itself.

        One with an older schema or an unfinished log must be written to first, and so is copied.
        """
        assert self.path
        log = Path(f"{self.path}-wal")
        logged = log.exists() and log.stat().st_size
        if not logged and migrations.is_current(self.engine, self.name):
            return self.path
        self._copy = tempfile.TemporaryDirectory(prefix="farm-")
        copy = Path(self._copy.name) / self.path.name
        for file in (self.path, log) if logged else (self.path,):
            shutil.copyfile(file, copy.with_name(file.name))
        self.engine.dispose()
        self.engine = _engine(self.url.set(database=str(copy)))
        return copy

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (exc.OperationalError, exc.InterfaceError, sqlite3.OperationalError) as error:
            reason = " ".join(str(getattr(error, "orig", error)).split()).rstrip(".?")
            raise StoreError(
                f"{self.name}: {reason}. Check that the database is reachable and that its disk "
                "has room; what was stored before is safe."
            ) from None
        except exc.ProgrammingError as error:
            if getattr(error.orig, "sqlstate", None) != _NOT_PERMITTED:
                raise
            raise StoreError(f"{self.name}: {error.orig}. Use a role that may do this.") from None
        except (exc.DatabaseError, sqlite3.DatabaseError) as error:
            cause = error.orig if isinstance(error, exc.DatabaseError) else error
            if type(cause) is not sqlite3.DatabaseError:  # Its subclasses are mistakes of ours.
                raise
            raise StoreError(
                f"{self.name} is damaged: {cause}. Restore a backup, or save what is left with "
                "sqlite3's .recover command."
            ) from None


def _parse(text: str | None) -> URL:
    """A mistyped URL is refused without being shown, since its password may be anywhere in it."""
    if not text or not ("://" in text or text.startswith(("postgres:", "postgresql:"))):
        return URL.create("sqlite", database=str(Path(text or DEFAULT_PATH).absolute()))
    advice = "Give a file's path, sqlite:///PATH or postgresql://USER@HOST/NAME."
    try:
        url = make_url(text)
    except (exc.ArgumentError, ValueError):
        raise UsageError(f"The database URL cannot be read. {advice}") from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        if text.count("@") > 1:
            raise UsageError("The database URL has two @ signs. Write one in a password as %40.")
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return URL.create("sqlite", database=str(Path(url.database or "").absolute()))
    raise UsageError(f"The database must be an SQLite file or PostgreSQL. {advice}")


def _path(url: URL) -> Path | None:
    return Path(url.database or "") if url.get_backend_name() == "sqlite" else None


def _is_writable(path: Path) -> bool:
    """SQLite also writes files beside the database."""
    return all(os.access(one, os.W_OK) for one in (path, path.resolve().parent))


def _unchanging(path: Path) -> URL:
    """The URL with which SQLite reads a file without making any beside it."""
    return URL.create("sqlite", database=path.as_uri(), query={"immutable": "1", "uri": "true"})


def _engine(url: URL) -> Engine:
    if url.get_backend_name() != "sqlite":
        return create_engine(
            url,
            pool_size=_POOL_SIZE,
            max_overflow=_POOL_SIZE,
            pool_timeout=None,
            pool_pre_ping=True,
            hide_parameters=True,
            connect_args={"connect_timeout": _CONNECT_TIMEOUT_S},
        )
    engine = create_engine(
        url,
        max_overflow=-1,
        hide_parameters=True,
        connect_args={"timeout": _BUSY_TIMEOUT_S, "isolation_level": None},
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, record: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA synchronous = NORMAL")
        # Some builds overwrite what is deleted, which needs as much free room as it frees.
        connection.execute("PRAGMA secure_delete = OFF")

    return engine
