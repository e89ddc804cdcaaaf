"""The metrics database: one row for each search, route and call."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from needleroute.config import Config
from needleroute.home import home
from needleroute.stores.sqlite import StoreError, connect, transaction

_VERSION = 1
_SCHEMA = """
CREATE TABLE events (
    time REAL NOT NULL, kind TEXT NOT NULL, outcome TEXT NOT NULL, latency_ms REAL NOT NULL,
    tool TEXT, confidence REAL, cause TEXT,
    tokens_baseline INTEGER NOT NULL, tokens_used INTEGER NOT NULL,
    escalation_tokens INTEGER NOT NULL, cost_usd REAL NOT NULL,
    request TEXT, arguments TEXT
);
CREATE INDEX events_by_time ON events (time);
"""


class Event(NamedTuple):
    time: float
    kind: Literal["search", "route", "call"]
    outcome: str
    """`ok` or `error`; for a route, who decided."""
    latency_ms: float
    tool: str | None = None
    confidence: float | None = None
    cause: str | None = None
    tokens_baseline: int = 0
    """What loading every definition would have cost the agent."""
    tokens_used: int = 0
    """What the agent read instead."""
    escalation_tokens: int = 0
    cost_usd: float = 0.0
    request: str | None = None
    arguments: str | None = None


def database_path(config: Config) -> Path:
    configured = config.metrics.db_path
    return Path(configured).expanduser() if configured else home() / "metrics.sqlite"


def open_database(path: Path) -> sqlite3.Connection:
    database = connect(path, _VERSION, _SCHEMA)
    database.execute("PRAGMA secure_delete = FAST")  # Expired rows may hold requests.
    return database


def append(database: sqlite3.Connection, events: Sequence[Event]) -> None:
    places = ", ".join("?" * len(Event._fields))
    with transaction(database):
        database.executemany(f"INSERT INTO events VALUES ({places})", events)


def delete_before(database: sqlite3.Connection, time: float) -> None:
    database.execute("DELETE FROM events WHERE time < ?", (time,))


@contextmanager
def reading(config: Config) -> Iterator[sqlite3.Connection]:
    """Yield one consistent view of the database, or of an empty one if nothing is recorded yet."""
    path = database_path(config)
    try:
        with closing(open_database(path) if path.exists() else _empty()) as database:
            database.execute("BEGIN")
            yield database
    except sqlite3.Error as error:
        raise StoreError(f"{path} cannot be read: {error}") from error


def learned_pairs(config: Config) -> list[tuple[str, str]]:
    """(request, tool id) from escalations, and from searches that led to a successful call.

    Empty unless the user has set `metrics.store_requests`. Local decisions teach nothing.
    """
    if not config.metrics.store_requests:
        return []
    with reading(config) as database:
        return database.execute(
            "SELECT DISTINCT request, tool FROM events"
            " WHERE request IS NOT NULL AND tool IS NOT NULL"
            " AND (outcome = 'escalated' OR kind = 'call' AND outcome = 'ok')"
        ).fetchall()


def _empty() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", isolation_level=None)
    database.executescript(_SCHEMA)
    return database
