"""The life of a `serve` process."""

import asyncio
import gc
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from needleroute.config import Config
from needleroute.server.proxy import Proxy
from needleroute.server.stdio import claim_standard_streams, serve_stdio

# Indexing runs in a thread. This is the longest that it keeps a forwarded call from the GIL.
_SWITCH_INTERVAL_SECONDS = 0.0002
# A catalogue is millions of lasting objects, and each full collection over them stalls every call.
_GC_THRESHOLDS = (700, 10, 1000)


def run(
    config: Config, config_path: Path | None, *, reference: bool, address: tuple[str, int] | None
) -> None:
    serve: Callable[[Proxy, asyncio.Event], Awaitable[None]]
    if address:
        from needleroute.server.http.listener import bind, serve_http

        listener = bind(address, config.server)
        serve = partial(serve_http, listener)
    else:
        serve = partial(serve_stdio, claim_standard_streams())

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # Respect nohup.
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        proxy = Proxy(config, reference=reference, shared=address is not None)
        proxy.follow_changes(config_path)
        try:
            await serve(proxy, stop)
        finally:
            await proxy.close()

    # OpenBLAS can deadlock if a server is forked while its pool is at work, and it spins when idle.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.set_threshold(*_GC_THRESHOLDS)
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(main())


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:  # It does not exist on Windows.
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()
