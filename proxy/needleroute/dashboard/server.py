"""The dashboard's HTTP server, which answers this machine's browser only."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs

from needleroute.dashboard.state import Dashboard
from needleroute_runtime.errors import NeedleRouteError

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 2**20
_LOOPBACK_NAMES = ("127.0.0.1", "localhost")
_STATIC = {
    "/": ("index.html", "text/html"),
    "/style.css": ("style.css", "text/css"),
    **{f"/{name}.js": (f"{name}.js", "text/javascript") for name in ("app", "charts", "dom")},
}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class DashboardServer(ThreadingHTTPServer):
    def __init__(self, dashboard: Dashboard, port: int) -> None:
        self.dashboard = dashboard
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise NeedleRouteError(
                f"cannot listen on port {port}: {error.strerror}; choose another with --port"
            ) from error
        self.url = f"http://127.0.0.1:{self.server_port}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        logger.warning("a dashboard request failed", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: DashboardServer
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        if not self._is_from_our_page():
            self._refuse(HTTPStatus.FORBIDDEN, f"open the dashboard at {self.server.url}")
        elif path in _STATIC:
            name, content_type = _STATIC[path]
            self._send(
                HTTPStatus.OK, content_type, (files(__package__) / "static" / name).read_bytes()
            )
        elif path == "/api/overview":
            period = parse_qs(query).get("last", ["24h"])[0]
            self._answer(lambda: self.server.dashboard.overview(period))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not self._is_from_our_page():
            self._refuse(HTTPStatus.FORBIDDEN, f"open the dashboard at {self.server.url}")
        elif self.path != "/api/try":
            self._refuse(HTTPStatus.NOT_FOUND, "there is no such page")
        elif not length.isdecimal() or float(length) > MAX_BODY_BYTES:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "send at most 1 MB, with its length")
        else:
            request = self.rfile.read(int(length)).decode(errors="replace")
            self._answer(lambda: self.server.dashboard.try_request(request))

    def log_message(self, format: str, *args: Any) -> None:
        logger.debug(format, *args)

    def _is_from_our_page(self) -> bool:
        """Other sites can reach loopback, by a form or by pointing their own name at it."""
        host = self.headers.get("Host", "")
        origin = self.headers.get("Origin", f"http://{host}")
        return host.partition(":")[0] in _LOOPBACK_NAMES and origin == f"http://{host}"

    def _answer(self, compute: Callable[[], object]) -> None:
        try:
            self._send(HTTPStatus.OK, "application/json", json.dumps(compute()).encode())
        except NeedleRouteError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, "application/json", json.dumps({"error": reason}).encode())

    def _send(self, status: HTTPStatus, content_type: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The tab was closed.
            self.end_headers()
            self.wfile.write(body)
