"""Bringing a database's tables to this release, or refusing to touch it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Engine, exc, inspect

from farm.records.errors import StoreError, UsageError
from farm.records.files import data_dir

VERSION_TABLE = "alembic_version"
_POSTGRESQL_LOCK = 0x6661726D
# With the usual 4 KB, a fast model's launch would often have a page to itself.
_PAGE_BYTES = 8192


class NoRoomForBackup(StoreError):
    """An SQLite file was left as it was, because its backup and migration do not fit the disk."""


def revisions() -> list[str]:
    """Every revision, oldest first. They are read from file names, as Alembic is slow to import."""
    return sorted(path.name.split("_")[0] for path in data_dir("alembic").glob("versions/*_*.py"))


def ensure_current(
    engine: Engine, name: str, path: Path | None, upgrade: bool, backup: bool
) -> None:
    """An empty database gets its tables. An older SQLite file is copied, then migrated.

    An older PostgreSQL database is migrated only with `upgrade`, because one upgraded laptop
    must not lock a lab's hosts out.
    """
    found = _found(engine, name)
    if found == revisions()[-1]:
        return
    if path:
        with FileLock(f"{path}.lock"), engine.connect() as connection:
            _migrate_sqlite(connection, name, path, backup)
    elif found is None or upgrade:
        with engine.begin() as connection:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_POSTGRESQL_LOCK})")
            migrate(connection)
    else:
        raise UsageError(
            f"{name} has the tables of an older release of farm. Install this release on every "
            "host, back the database up, then run `farm upgrade`."
        )


def is_current(engine: Engine, name: str) -> bool:
    return _found(engine, name) == revisions()[-1]


def _found(engine: Engine, name: str) -> str | None:
    try:
        with engine.connect() as connection:
            return _revision(connection, name)
    except exc.DatabaseError as error:
        if getattr(error.orig, "sqlite_errorname", "") != "SQLITE_NOTADB":
            raise
        raise UsageError(f"{name}: {error.orig}. Name farm's database with --db.") from None


def migrate(connection: Connection, revision: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(data_dir("alembic")).replace("%", "%%"))
    command.upgrade(config, revision)


def _migrate_sqlite(connection: Connection, name: str, path: Path, backup: bool) -> None:
    found = _revision(connection, name)
    if found == revisions()[-1]:
        return  # another process was first
    if not found:
        connection.exec_driver_sql(f"PRAGMA page_size = {_PAGE_BYTES}")
        connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
    copy = path.with_name(f"{path.name}.{found}.backup") if found and backup else None
    try:
        if copy:
            _back_up(path, copy)
        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        migrate(connection)
        connection.commit()
    except (exc.OperationalError, sqlite3.OperationalError) as error:
        cause = getattr(error, "orig", error)
        if not (copy and getattr(cause, "sqlite_errorname", "") == "SQLITE_FULL"):
            raise
        copy.unlink(missing_ok=True)
        raise _no_room(path) from None


def _back_up(path: Path, copy: Path) -> None:
    copy.unlink(missing_ok=True)  # An earlier migration that did not finish left it.
    if shutil.disk_usage(path).free < path.stat().st_size:
        raise _no_room(path)
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
        source.backup(target)


def _no_room(path: Path) -> NoRoomForBackup:
    return NoRoomForBackup(
        f"{path} is from an older release, and its disk has no room to back it up "
        f"({path.stat().st_size / 1e6:,.1f} MB) and migrate it. It is unchanged. Free some room, "
        "or run `farm prune`, which then migrates it without a backup."
    )


def _revision(connection: Connection, name: str) -> str | None:
    """The revision of a database that we may use, or None if it is empty."""
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    if VERSION_TABLE not in tables:
        raise UsageError(f"{name} holds another program's tables. Give farm a database of its own.")
    found = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if found not in revisions():
        raise UsageError(
            f"{name} was written by a newer release of farm (schema {found}; this one knows up to "
            f"{revisions()[-1]}) and was left untouched. Upgrade farm."
        )
    return str(found)
