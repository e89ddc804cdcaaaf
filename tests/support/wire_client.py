"""Clients that speak raw JSON-RPC in either era, so that tests see exactly what is on the wire."""

import http.client
import itertools
import json
import threading
from contextlib import closing, suppress

ERAS = ("legacy", "modern")
MODERN_VERSION = "2026-07-28"
PATIENCE = 60
CLIENT_INFO = {"name": "tests", "version": "1"}


class WireClient:
    """`on_question(method, params)` answers the server, in whichever way the era asks."""

    def __init__(self, era="legacy", capabilities=None, on_question=None):
        self.era = era
        self.capabilities = capabilities or {}
        self.on_question = on_question
        self.received = []
        self._arrival = threading.Condition()
        self._ids = itertools.count(1)

    def send(self, message):
        raise NotImplementedError

    def shake_hands(self):
        if self.era == "modern":
            self.offer = self.request("server/discover")
        else:
            hello = {"protocolVersion": "2025-11-25", "clientInfo": CLIENT_INFO}
            self.offer = self.request("initialize", **hello, capabilities=self.capabilities)
            self.notify("notifications/initialized")
        return self

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": method, "params": params})

    def start(self, method, **params):
        """Send a request, and return its id."""
        if self.era == "modern":
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN_VERSION,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
                **params.get("_meta", {}),
            }
        request_id = next(self._ids)
        self.send({"jsonrpc": "2.0", "id": request_id, "method": method, "params": params})
        return request_id

    def take(self, matches):
        """Wait for a message, and remove it from those received."""
        with self._arrival:
            found = self._arrival.wait_for(
                lambda: next(filter(matches, self.received), None), PATIENCE
            )
            assert found, f"the message never came; got {str(self.received)[:2000]}"
            self.received.remove(found)
            return found

    def answer(self, request_id):
        return self.take(lambda message: "method" not in message and message["id"] == request_id)

    def notification(self, method):
        return self.take(lambda message: message.get("method") == method).get("params", {})

    def exchange(self, method, **params):
        """Return the whole response, after any rounds of questions."""
        while True:
            response = self.answer(self.start(method, **params))
            result = response.get("result", {})
            if result.get("resultType") != "input_required" or not self.on_question:
                return response
            params["requestState"] = result.get("requestState")
            params["inputResponses"] = {
                key: self.on_question(question["method"], question["params"])
                for key, question in result["inputRequests"].items()
            }

    def request(self, method, **params):
        response = self.exchange(method, **params)
        assert "result" in response, response
        return response["result"]

    def use(self, name, /, **arguments):
        """Call a tool that is in the proxy's own list."""
        return self.request("tools/call", name=name, arguments=arguments)

    def call(self, tool, /, **arguments):
        return self.use("call_destructive_tool", tool=tool, arguments=arguments)

    def start_call(self, tool, meta=None, /, **arguments):
        wrapped = {"tool": tool, "arguments": arguments}
        return self.start("tools/call", name="call_tool", arguments=wrapped, _meta=meta or {})

    def data(self, tool, /, **arguments):
        result = self.call(tool, **arguments)
        assert not result.get("isError"), result
        return result["structuredContent"]

    def search(self, query, **options):
        return self.use("search_tools", query=query, **options)["structuredContent"]

    def found(self, query, **options):
        return [tool["id"] for tool in self.search(query, **options)["tools"]]

    def listed(self):
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def listen(self, **notifications):
        """Ask for change notices, which a legacy client gets anyway."""
        if self.era == "modern":
            stream = self.start("subscriptions/listen", notifications=notifications)
            self.notification("notifications/subscriptions/acknowledged")
            return stream
        for uri in notifications.get("resourceSubscriptions", ()):
            self.request("resources/subscribe", uri=uri)
        return None

    def _receive(self, message):
        if self.on_question and "method" in message and "id" in message:
            result = self.on_question(message["method"], message["params"])
            self.send({"jsonrpc": "2.0", "id": message["id"], "result": result})
            return
        with self._arrival:
            self.received.append(message)
            self._arrival.notify_all()


class StdioClient(WireClient):
    def __init__(self, process, **options):
        super().__init__(**options)
        self.process = process
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def cancel(self, request_id):
        self.notify("notifications/cancelled", requestId=request_id)

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                self._receive(json.loads(line))


class HttpClient(WireClient):
    def __init__(self, port, token=None, **options):
        super().__init__(**options)
        self.port = port
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._sockets = {}

    def shake_hands(self):
        super().shake_hands()
        if self.era == "legacy":
            connection = self._open("GET", "/mcp", None, {})
            response = connection.getresponse()
            threading.Thread(target=self._read, args=(connection, response), daemon=True).start()
        return self

    def fetch(self, method, path="/mcp", body=None, **headers):
        """Make one plain request, and return the status and the body."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        with closing(self._open(method, path, body, headers)) as connection:
            response = connection.getresponse()
            return response.status, response.read()

    def send(self, message):
        headers = {}
        if self.era == "modern":
            headers = {"MCP-Protocol-Version": MODERN_VERSION, "Mcp-Method": message["method"]}
            if name := message["params"].get("name") or message["params"].get("uri"):
                headers["Mcp-Name"] = name
        connection = self._open("POST", "/mcp", json.dumps(message), headers)
        if "id" in message and "method" in message:
            self._sockets[message["id"]] = connection.sock
            threading.Thread(target=self._read, args=(connection,), daemon=True).start()
        else:
            self._read(connection)

    def cancel(self, request_id):
        if self.era == "modern":
            self._sockets[request_id].shutdown(2)
        else:
            self.notify("notifications/cancelled", requestId=request_id)

    def _open(self, method, path, body, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        usual = {
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }
        connection.request(method, path, body, usual | self.headers | headers)
        return connection

    def _read(self, connection, response=None):
        with closing(connection), suppress(OSError, http.client.HTTPException):
            response = response or connection.getresponse()
            if session := response.getheader("Mcp-Session-Id"):
                self.headers["Mcp-Session-Id"] = session
            for line in response:
                if (payload := line.removeprefix(b"data: ")).startswith(b"{"):
                    self._receive(json.loads(payload))
