"""An HTTP server on loopback that speaks Converse, Messages and chat completions from a script."""

import json
import sys
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote

from needleroute.cascade.scripted.replies import Received, Reply, render


class ScriptedProvider(ThreadingHTTPServer):
    """Use it in a `with` block. No model is behind it."""

    request_queue_size = 512

    def __init__(self, default: Callable[[Received], Reply] = lambda _: Reply()) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.default = default
        """Answers once the queued replies have run out."""
        self.requests: list[Received] = []
        self.closing = threading.Event()
        self._queued: defaultdict[str | None, deque[Reply]] = defaultdict(deque)
        self._lock = threading.Lock()

    def queue(self, *replies: Reply, model: str | None = None) -> None:
        """Give these replies next, to the named model or to any."""
        self._queued[model].extend(replies)

    def endpoint(self, model: str, provider: str = "openai", **settings: Any) -> dict[str, Any]:
        """An entry for `cascade.endpoints` that points here, named after its model."""
        return {"id": model, "model": model, "provider": provider, "base_url": self.url, **settings}

    def reply_to(self, request: Received) -> Reply:
        with self._lock:
            self.requests.append(request)
            queued = self._queued[request.model] or self._queued[None]
            reply = queued.popleft() if queued else None
        return reply or self.default(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A client may time out and leave.
            super().handle_error(request, client_address)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedProvider
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        match self.path.split("/"):
            case [*_, "model", model, "converse"]:
                dialect, model = "bedrock", unquote(model)
            case ["", "v1", "messages"]:
                dialect, model = "anthropic", body["model"]
            case [*_, "chat", "completions"]:
                dialect, model = "openai", body["model"]
            case _:
                self.send_error(404)
                return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(dialect, model, headers, body)
        reply = self.server.reply_to(request)
        self.server.closing.wait(reply.delay_s)
        headers, data = render(reply, request)
        self.send_response_only(reply.status)
        for name, value in {**headers, "content-length": str(len(data))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass
