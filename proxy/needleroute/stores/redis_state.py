"""The cascade's state in Redis or Valkey, for several machines.

A transaction runs on the records as this process last saw them. One script then checks that
they are still current and applies the writes, or returns the current records for another try.
"""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from needleroute.stores.sqlite import StoreError
from needleroute.stores.state import T, Transaction
from needleroute_runtime.errors import NeedleRouteError

FORMAT_VERSION = 1
SOCKET_TIMEOUT_S = 2.0
CONTENTION_TIMEOUT_S = 10.0
MAX_SEEN = 256
ABSENT = b""

# KEYS: the log, the keys read, the keys written. ARGV: the two counts, the values read, a value
# and a lifetime for each write, then the log's new entries.
COMMIT = """
local reads, writes = tonumber(ARGV[1]), tonumber(ARGV[2])
local current, stale = {}, false
for i = 1, reads do
  current[i] = redis.call('GET', KEYS[1 + i]) or ''
  stale = stale or current[i] ~= ARGV[2 + i]
end
if stale then return current end
for i = 3 + reads + 2 * writes, #ARGV do redis.call('RPUSH', KEYS[1], ARGV[i]) end
for i = 1, writes do
  local key, value, ms = KEYS[1 + reads + i], ARGV[1 + reads + 2 * i], ARGV[2 + reads + 2 * i]
  if value == '' then redis.call('DEL', key)
  elseif ms == '0' then redis.call('SET', key, value)
  else redis.call('SET', key, value, 'PX', ms) end
end
return false
"""


class RedisStore:
    def __init__(self, url: str, prefix: str) -> None:
        try:
            self._client: Any = redis.Redis.from_url(
                url.replace("valkey", "redis", 1) if url.startswith("valkey") else url,
                socket_timeout=SOCKET_TIMEOUT_S,
                socket_connect_timeout=SOCKET_TIMEOUT_S,
                retry=Retry(NoBackoff(), 0),  # A repeated commit could be applied twice.
            )
        except ValueError as error:  # Its text may quote the password.
            raise StoreError("state.url is not a valid Redis URL") from error
        self._commit = self._client.register_script(COMMIT)
        self._prefix = f"{prefix}:"
        self._log = f"{prefix}:log"
        self._lock = threading.Lock()
        self._seen: dict[str, bytes] = {}
        self._last_failure = (-math.inf, "")

    def update(self, change: Callable[[Transaction], T]) -> T:
        with self._turn():
            deadline = time.monotonic() + CONTENTION_TIMEOUT_S
            while time.monotonic() < deadline:
                draft = _Draft(self._fetch, lambda: self._client.llen(self._log))
                try:
                    _check_format(draft)
                    result = change(draft)
                except NeedleRouteError:
                    if self._try_commit(draft.reads, {}, []):  # The refusal rests on current facts.
                        raise
                else:
                    if self._try_commit(draft.reads, draft.writes, draft.entries):
                        return result
        raise StoreError("the Redis store is too busy")

    view = update

    def log(self, start: int, count: int) -> list[bytes]:
        with self._turn():
            return list(self._client.lrange(self._log, start, start + count - 1))

    def close(self) -> None:
        self._client.close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Threads take turns. Those queued behind a failure share it, not wait for their own."""
        queued_at = time.monotonic()
        with self._lock:
            failed_at, message = self._last_failure
            if failed_at > queued_at:
                raise StoreError(message)
            if len(self._seen) > MAX_SEEN:
                self._seen.clear()
            try:
                yield
            except (redis.RedisError, orjson.JSONDecodeError) as error:
                self._seen.clear()
                message = f"the Redis store cannot be used: {error}"
                self._last_failure = (time.monotonic(), message)
                raise StoreError(message) from error

    def _fetch(self, key: str) -> bytes:
        if key not in self._seen:
            self._seen[key] = self._client.get(self._prefix + key) or ABSENT
        return self._seen[key]

    def _try_commit(
        self, reads: dict[str, bytes], writes: dict[str, tuple[bytes, int]], entries: list[bytes]
    ) -> bool:
        keys = [self._log, *(self._prefix + key for key in (*reads, *writes))]
        written = [part for write in writes.values() for part in write]
        current = self._commit(keys, [len(reads), len(writes), *reads.values(), *written, *entries])
        if current:
            self._seen.update(zip(reads, current, strict=True))
        else:
            self._seen.update((key, value) for key, (value, _) in writes.items())
        return not current


class _Draft:
    def __init__(self, fetch: Callable[[str], bytes], log_length: Callable[[], int]) -> None:
        self._fetch = fetch
        self._log_length = log_length
        self.reads: dict[str, bytes] = {}
        self.writes: dict[str, tuple[bytes, int]] = {}
        self.entries: list[bytes] = []

    def get(self, key: str) -> Any:
        if key in self.writes:
            value = self.writes[key][0]
        else:
            value = self.reads[key] = self._fetch(key)
        return orjson.loads(value) if value else None

    def put(self, key: str, record: Any, ttl_s: float | None = None) -> None:
        lifetime_ms = 0 if ttl_s is None else max(math.ceil(ttl_s * 1000), 1)
        self.writes[key] = (orjson.dumps(record), lifetime_ms)

    def delete(self, key: str) -> None:
        self.writes[key] = (ABSENT, 0)

    def append(self, entry: bytes) -> None:
        self.entries.append(entry)

    def log_length(self) -> int:
        return self._log_length() + len(self.entries)


def _check_format(draft: _Draft) -> None:
    version = draft.get("format")
    if version is None:
        draft.put("format", FORMAT_VERSION)
    elif version > FORMAT_VERSION:
        raise StoreError("the Redis store was written by a newer NeedleRoute; upgrade to use it")
