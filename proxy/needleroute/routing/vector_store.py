"""Keeps tool vectors between runs, so that only new or changed tools are embedded."""

import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from needleroute.stores.sqlite import StoreError, connect, transaction

logger = logging.getLogger(__name__)
SCHEMA_VERSION = 1
MAX_ROWS = 300_000
_KEYS_PER_QUERY = 500


class SqliteVectorStore:
    """Everything here can be computed again, so a failure is logged once and costs only time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._has_warned = False

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with self._tolerating_failure(), self._connect() as database:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                part = keys[start : start + _KEYS_PER_QUERY]
                marks = ",".join("?" * len(part))
                found.update(
                    database.execute(
                        f"SELECT key, packed FROM vectors WHERE key IN ({marks})", part
                    )
                )
        return found

    def put(self, vectors: Mapping[bytes, bytes]) -> None:
        with self._tolerating_failure(), self._connect() as database, transaction(database):
            database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
            database.execute(
                "DELETE FROM vectors WHERE rowid <= (SELECT max(rowid) FROM vectors) - ?",
                [MAX_ROWS],
            )

    def _connect(self) -> closing[sqlite3.Connection]:
        schema = "CREATE TABLE vectors (key BLOB PRIMARY KEY, packed BLOB NOT NULL)"
        return closing(connect(self._path, SCHEMA_VERSION, schema))

    @contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        try:
            yield
        except (StoreError, sqlite3.Error) as error:
            if not self._has_warned:
                logger.warning("tool vectors are not being kept in %s: %s", self._path, error)
            self._has_warned = True
