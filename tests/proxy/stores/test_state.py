"""One contract for both stores."""

import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from needleroute.config.cascade import StateConfig
from needleroute.stores.sqlite import StoreError
from needleroute.stores.state import open_store
from needleroute_runtime.errors import NeedleRouteError
from tests.support.cascade import shared_redis, state

__all__ = ["shared_redis", "state"]


@pytest.fixture
def stores(state, home):
    """Two handles on one store, as two processes have."""
    config = StateConfig(**state)
    with closing(open_store(config, home)) as one, closing(open_store(config, home)) as two:
        yield one, two


def read(store, key):
    return store.view(lambda transaction: transaction.get(key))


def test_records_and_the_log(stores):
    def write(transaction):
        transaction.put("kept", {"text": "ü'; --", "big": 2**63})
        transaction.put("brief", 1, ttl_s=0.01)
        transaction.put("deleted", 1)
        transaction.delete("deleted")
        for entry in (b"a", b"b", b"c"):
            transaction.append(entry)
        return transaction.get("kept"), transaction.get("deleted"), transaction.log_length()

    kept, deleted, length = stores[0].update(write)
    time.sleep(0.05)
    assert (kept, deleted, length) == ({"text": "ü'; --", "big": 2**63}, None, 3)
    for store in stores:
        assert [read(store, key) for key in ("kept", "brief", "deleted")] == [kept, None, None]
        assert store.log(1, 5) == [b"b", b"c"]


def test_a_change_that_raises_leaves_nothing(stores):
    def fail(transaction):
        transaction.put("key", 1)
        transaction.append(b"entry")
        raise NeedleRouteError("no")

    with pytest.raises(NeedleRouteError, match="no"):
        stores[0].update(fail)
    assert (read(stores[0], "key"), stores[0].log(0, 1)) == (None, [])


def test_a_refusal_never_rests_on_stale_records(stores):
    def insist(transaction):
        if transaction.get("key") is None:
            raise NeedleRouteError("absent")

    assert read(stores[0], "key") is None
    stores[1].update(lambda transaction: transaction.put("key", 1))
    assert stores[0].update(insist) is None


def test_changes_are_atomic(stores):
    def count(transaction):
        number = (transaction.get("count") or 0) + 1
        transaction.put("count", number)
        transaction.append(b"%d" % number)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda store: store.update(count), stores * 100))
    assert stores[0].log(0, 999) == [b"%d" % number for number in range(1, 201)]


def test_a_newer_format_is_refused_and_left_alone(stores, state, home):
    stores[0].update(lambda transaction: transaction.put("format", 99))
    if not state:
        with closing(sqlite3.connect(home / "cascade.sqlite")) as database:
            database.execute("PRAGMA user_version = 99")
    for _ in range(2):
        with pytest.raises(StoreError, match="newer"):
            read(stores[1], "key")
