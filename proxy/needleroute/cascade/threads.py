"""boto3, SQLite and the HTTP client all block, so async callers run a whole step on a thread."""

from collections.abc import Callable
from typing import TypeVar

import anyio.to_thread
from anyio.lowlevel import RunVar

MAX_PARALLEL_STEPS = 256

T = TypeVar("T")
_limiter: RunVar[anyio.CapacityLimiter | None] = RunVar("cascade_limiter", default=None)


async def in_thread(work: Callable[[], T]) -> T:
    """Slow providers get their own allowance of threads, so they cannot hold up tool search."""
    if _limiter.get() is None:
        _limiter.set(anyio.CapacityLimiter(MAX_PARALLEL_STEPS))
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True, limiter=_limiter.get())
