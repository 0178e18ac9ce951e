import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from farm.records.errors import StoreError, UsageError
from farm.records.runs import Run
from farm.store import Store, incident_tables, migrations, runs, tables


def test_migrations_and_tables_agree(store):
    assert incident_tables.incidents.metadata is tables.metadata
    with store.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_many_can_open_an_empty_database_at_once(database_url):
    def add(number):
        with Store.open(database_url) as store:
            return runs.start(store, Run("nightly", str(number), datetime.now(UTC)))[0].id

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(add, range(4))) == [1, 2, 3, 4]


def test_a_newer_database_is_refused_untouched(store, database_url):
    with store.writing() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    store.close()
    before = store.path and store.path.read_bytes()
    with pytest.raises(UsageError, match="newer release") as raised:
        Store.open(database_url, upgrade=True)
    assert "hunter2" not in str(raised.value)
    assert before == (store.path and store.path.read_bytes())


@pytest.fixture
def older(database_url):
    """A database of the first schema, with one run."""
    with Store(database_url) as store:
        with store.writing() as connection:
            migrations.migrate(connection, migrations.revisions()[0])
        runs.start(store, Run("nightly", "kept", datetime.now(UTC)))
    return store


def test_an_older_database_is_migrated_whole(older, database_url, farm):
    if not older.path:
        with pytest.raises(UsageError, match="farm upgrade"):
            Store.open(database_url)
        assert farm("upgrade", "--db", database_url).code == 0
    with Store.open(database_url) as store:
        assert runs.outcome(store, 1).run.suite == "kept"
    if older.path:
        with closing(sqlite3.connect(f"{older.path}.0001.backup")) as backup:
            assert backup.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]
            assert backup.execute("SELECT suite FROM runs").fetchall() == [("kept",)]


def test_what_is_not_ours_is_left_alone(tmp_path):
    text, other = tmp_path / "notes.txt", tmp_path / "other.db"
    text.write_text("not a database, " * 100)
    with closing(sqlite3.connect(other)) as connection:
        connection.execute("CREATE TABLE runs (x)")
    for path, message in ((text, "not a database"), (other, "another program")):
        before = path.read_bytes()
        with pytest.raises(UsageError, match=message):
            Store.open(str(path))
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@/farm?host=/nowhere",
        "postgresql://me@/farm?host=/nowhere&password=hunter2",
        "postgresql://me:a@hunter2@localhost/farm",
        "postgresql://me:hunter2@localhost:port/farm",
        "postgresql://me:a@hunter2/b@/farm?host=/nowhere",
        "postgresql:/me:hunter2@localhost/farm",
        "mysql://me:hunter2@localhost/farm",
    ],
)
def test_no_error_shows_the_password(url):
    with pytest.raises((StoreError, UsageError)) as raised:
        Store.open(url)
    assert "hunter2" not in str(raised.value)
