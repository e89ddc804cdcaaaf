"""Binds the address and runs uvicorn on it."""

import asyncio
import logging
import socket
from contextlib import AbstractContextManager, nullcontext

import uvicorn

from needleroute.config.upstreams import ServerConfig
from needleroute.server.http.access import is_loopback
from needleroute.server.http.app import App
from needleroute.server.proxy import Proxy
from needleroute_runtime.errors import NeedleRouteError

logger = logging.getLogger(__name__)

DRAIN_SECONDS = 5.0
_KEEP_ALIVE_SECONDS = 120


def bind(address: tuple[str, int], config: ServerConfig) -> socket.socket:
    host, port = address
    if not is_loopback(host) and not config.tokens:
        raise NeedleRouteError(
            f"serving on {host} needs bearer tokens: add server.tokens, a list of "
            "{token, tenant}, to the config"
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise NeedleRouteError(f"cannot listen on {host}:{port}: {error.strerror}") from error


async def serve_http(listener: socket.socket, proxy: Proxy, stop: asyncio.Event) -> None:
    host, port = listener.getsockname()[:2]
    app = App(proxy, local=is_loopback(host))
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        date_header=False,
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=int(DRAIN_SECONDS) + 1,
    )

    class Server(uvicorn.Server):
        def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
            return nullcontext()

        async def main_loop(self) -> None:
            """uvicorn's own wakes ten times a second, and an idle proxy must use no CPU."""
            logger.info(
                "serving MCP at http://%s:%d/mcp", f"[{host}]" if ":" in host else host, port
            )
            await stop.wait()
            for server in self.servers:
                server.close()
            await proxy.dispatcher.drain(DRAIN_SECONDS)
            app.sessions.end_all()

    await Server(config).serve([listener])
