"""The cascade's state in SQLite, for one machine."""

import sqlite3
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import orjson

from needleroute.stores.sqlite import StoreError, connect
from needleroute.stores.state import T, Transaction

SCHEMA_VERSION = 1
SCHEMA = """
CREATE TABLE records (key TEXT PRIMARY KEY, expires REAL, value BLOB NOT NULL);
CREATE TABLE log (position INTEGER PRIMARY KEY, entry TEXT NOT NULL);
"""
PURGE_INTERVAL_S = 300


class SqliteStore:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._next_purge = 0.0

    def update(self, change: Callable[[Transaction], T]) -> T:
        if time.monotonic() >= self._next_purge:
            self._next_purge = time.monotonic() + PURGE_INTERVAL_S
            self._run("BEGIN IMMEDIATE", _SqliteTransaction.purge)
        return self._run("BEGIN IMMEDIATE", change)

    def view(self, read: Callable[[Transaction], T]) -> T:
        return self._run("BEGIN", read)

    def log(self, start: int, count: int) -> list[bytes]:
        return self._run("BEGIN", lambda transaction: transaction.entries(start, count))

    def close(self) -> None:
        with self._lock:
            if self._database is not None:
                self._database.close()
                self._database = None

    def _run(self, begin: str, work: Callable[["_SqliteTransaction"], T]) -> T:
        with self._lock:
            if self._database is None:
                self._database = connect(self._path, SCHEMA_VERSION, SCHEMA)
            try:
                self._database.execute(begin)
                with self._database:
                    return work(_SqliteTransaction(self._database))
            except (sqlite3.Error, orjson.JSONDecodeError) as error:
                raise StoreError(f"{self._path} cannot be used: {error}") from error


class _SqliteTransaction:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._execute = database.execute
        self._now = time.time()

    def get(self, key: str) -> Any:
        row = self._execute("SELECT expires, value FROM records WHERE key = ?", (key,)).fetchone()
        if row is None or (row[0] is not None and row[0] <= self._now):
            return None
        return orjson.loads(row[1])

    def put(self, key: str, record: Any, ttl_s: float | None = None) -> None:
        self._execute(
            "INSERT INTO records VALUES (?1, ?2, ?3) "
            "ON CONFLICT (key) DO UPDATE SET expires = ?2, value = ?3",
            (key, None if ttl_s is None else self._now + ttl_s, orjson.dumps(record)),
        )

    def delete(self, key: str) -> None:
        self._execute("DELETE FROM records WHERE key = ?", (key,))

    def append(self, entry: bytes) -> None:
        self._execute("INSERT INTO log (entry) VALUES (?)", (entry.decode(),))

    def log_length(self) -> int:
        return int(self._execute("SELECT count(*) FROM log").fetchone()[0])

    def entries(self, start: int, count: int) -> list[bytes]:
        query = "SELECT CAST(entry AS BLOB) FROM log ORDER BY position LIMIT ? OFFSET ?"
        return [entry for (entry,) in self._execute(query, (count, start))]

    def purge(self) -> None:
        self._execute("DELETE FROM records WHERE expires <= ?", (self._now,))
