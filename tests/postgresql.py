"""A real PostgreSQL server of the tests' own, reached by a Unix socket only."""

import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import psycopg

from tests.support import unavailable


class Server:
    def __init__(self):
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
        if not found[-1]:
            unavailable("there is no PostgreSQL server: install postgresql")
        self.programs = Path(found[-1]).parent
        # Not under pytest's folder: a socket's path must be short, and the server cannot be root.
        self.folder = Path(tempfile.mkdtemp(prefix="farm-pg-"))
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self.folder.chmod(0o755)
        self.numbers = itertools.count()
        self._call("initdb", "--no-sync", "--auth=trust", "--username=farm", "--encoding=UTF8")
        self.start()

    def _call(self, program, *arguments):
        subprocess.run(
            [self.programs / program, "-D", self.folder / "data", *arguments],
            user=self.user,
            cwd=self.folder,
            env={**os.environ, "LC_ALL": "C"},
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start(self):
        options = f"-k {self.folder} -c listen_addresses= -c fsync=off"
        self._call("pg_ctl", "start", "--wait", "-l", self.folder / "log", "-o", options)

    def stop(self):
        self._call("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_database(self, copy_of=None):
        """The URL of an empty database, or of a copy of the one at this URL."""
        name = f"farm{next(self.numbers)}"
        template = urlsplit(copy_of).path.lstrip("/") if copy_of else "template1"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://farm:hunter2@/{name}?host={self.folder}"

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()
        shutil.rmtree(self.folder)
