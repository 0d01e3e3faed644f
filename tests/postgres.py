"""A PostgreSQL server of the tests' own, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psycopg
import pytest

from tests.server.support import free_port

_FOLDERS = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
_INITDB = shutil.which("initdb", path=os.pathsep.join([*map(str, _FOLDERS), os.environ["PATH"]]))


class Postgres:
    def __init__(self, folder):
        self._data, self._port, self._names = folder / "data", free_port(), count()
        self._run("initdb", "--auth=trust", "--username=tests", "--no-sync", "--encoding=UTF8")

    def program(self, name):
        return Path(_INITDB).resolve().with_name(name)

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k ''"
        self._run("pg_ctl", "start", "--wait", "-o", options, "--log", self._data / "log")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    def new_database(self):
        """Its address."""
        name, server = f"state_{next(self._names)}", f"postgresql://tests@127.0.0.1:{self._port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def _run(self, name, *arguments):
        command = [self.program(name), "--pgdata", self._data, *arguments]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, user=_user(), cwd="/")


def _user():
    return "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root


@contextmanager
def running():
    if not _INITDB:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        if _user():
            shutil.chown(folder, _user())
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.crash()
