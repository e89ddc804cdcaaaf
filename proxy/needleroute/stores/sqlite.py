"""Opens the SQLite databases, which several processes may use at once."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from needleroute_runtime.errors import NeedleRouteError

BUSY_TIMEOUT_S = 10.0


class StoreError(NeedleRouteError):
    """A database cannot be opened, or was written by a newer release."""


def connect(
    path: Path, schema_version: int, create_sql: str, *, write_ahead: bool = True
) -> sqlite3.Connection:
    """Open a private database in autocommit mode, running `create_sql` if it is new.

    With `write_ahead`, writes are faster, but even reading needs room on a writable disk.
    Any thread may use the connection, one at a time. Raises `StoreError`.
    """
    try:
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        # Closing any descriptor of a file drops the process's locks on it, so touch only a new one.
        if not path.exists():
            path.touch(mode=0o600)
        database = sqlite3.connect(
            path, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
        try:
            _prepare(database, path, schema_version, create_sql, write_ahead)
        except BaseException:
            database.close()
            raise
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"{path} cannot be opened: {error}") from error
    return database


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """Hold the write lock from the start; commit at the end, or roll back on an error."""
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield database


def _prepare(
    database: sqlite3.Connection, path: Path, version: int, create_sql: str, write_ahead: bool
) -> None:
    found = _version(database)
    if found > version:
        raise StoreError(f"{path} was written by a newer NeedleRoute; upgrade to use it")
    if not found:
        if write_ahead:
            _use_write_ahead_log(database)
        with transaction(database):
            if not _version(database):  # Another process may have got here first.
                for statement in _statements(create_sql):
                    database.execute(statement)
                database.execute(f"PRAGMA user_version = {version:d}")
    database.execute("PRAGMA synchronous = NORMAL")


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this switch needs, so wait here."""
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _statements(script: str) -> Iterator[str]:
    """Split a script, since `executescript` would end the open transaction."""
    statement = ""
    for piece in script.split(";"):
        statement += piece + ";"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
