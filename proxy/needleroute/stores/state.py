"""The cascade's shared state: JSON records and an append-only log, changed in transactions.

Budgets, breakers, the cache and receipts are written once, against this protocol.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, TypeVar

from needleroute.config.cascade import StateConfig
from needleroute.stores.sqlite import StoreError

T = TypeVar("T")


class Transaction(Protocol):
    def get(self, key: str) -> Any:
        """Return the record, or None if there is none or it has expired."""

    def put(self, key: str, record: Any, ttl_s: float | None = None) -> None: ...

    def delete(self, key: str) -> None: ...

    def append(self, entry: bytes) -> None: ...

    def log_length(self) -> int: ...


class Store(Protocol):
    """Safe across threads and processes. Every method may raise `StoreError`."""

    def update(self, change: Callable[[Transaction], T]) -> T:
        """Apply `change` atomically, or not at all if it raises. It may be run more than once."""

    def view(self, read: Callable[[Transaction], T]) -> T:
        """Run `read` on one consistent state."""

    def log(self, start: int, count: int) -> list[bytes]:
        """Return up to `count` entries, after skipping `start`."""

    def close(self) -> None: ...


def open_store(config: StateConfig, folder: Path) -> Store:
    """Return the configured store. Nothing is opened until it is used."""
    if config.url is None:
        from needleroute.stores.sqlite_state import SqliteStore

        return SqliteStore(folder / "cascade.sqlite")
    try:
        from needleroute.stores.redis_state import RedisStore
    except ImportError as error:
        raise StoreError("state.url needs the `redis` extra: install needleroute[redis]") from error
    return RedisStore(config.url, config.prefix)
