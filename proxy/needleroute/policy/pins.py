"""Stores the approved definition of every tool."""

import sqlite3
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

from needleroute.home import home
from needleroute.stores.files import write_atomically
from needleroute.stores.sqlite import StoreError, connect, transaction

_VERSION = 1
_SCHEMA = """
CREATE TABLE pins (
    server TEXT NOT NULL, name TEXT NOT NULL, definition BLOB NOT NULL, UNIQUE (server, name)
);
"""


class PinStore:
    """Definitions are canonical JSON, by tool name. Methods raise `StoreError`."""

    def __init__(self) -> None:
        self.path: Path = home() / "pins.sqlite"
        self._stamp = home() / "pins.revision"

    def read(self, server: str, name: str | None = None) -> dict[str, bytes]:
        """One pin, or with no name all of the server's."""
        if not self.path.exists():
            return {}
        with self._open() as database:
            query = (
                "SELECT name, definition FROM pins WHERE server = ? AND name = coalesce(?, name)"
            )
            return dict(database.execute(query, (server, name)))

    def pin_new(self, server: str, definitions: Mapping[str, bytes]) -> None:
        """Pin tools on first sight. A pin that another process made first stands."""
        self._write("IGNORE", server, definitions)

    def approve(self, server: str, definitions: Mapping[str, bytes]) -> None:
        self._write("REPLACE", server, definitions)
        write_atomically(self._stamp, uuid.uuid4().hex.encode())

    def revision(self) -> str:
        """A value that changes with every approval, and is cheap to poll."""
        try:
            return self._stamp.read_text(encoding="ascii")
        except OSError:
            return ""

    def _write(self, on_conflict: str, server: str, definitions: Mapping[str, bytes]) -> None:
        with self._open() as database, transaction(database):
            database.executemany(
                f"INSERT OR {on_conflict} INTO pins VALUES (?, ?, ?)",
                ((server, name, definition) for name, definition in definitions.items()),
            )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            # Pins must stay readable on a full or read-only disk, or changes would go unnoticed.
            with closing(connect(self.path, _VERSION, _SCHEMA, write_ahead=False)) as database:
                yield database
        except sqlite3.Error as error:
            raise StoreError(f"{self.path} cannot be used: {error}") from error
