"""A small stdio MCP server on plain dicts, for tests that need exact bytes or bad behaviour.

It shares no code with the product, and starts in a few milliseconds.
"""

import itertools
import json
import queue
import sys
import threading

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"


class Refusal(Exception):
    def __init__(self, code, message, **extra):
        self.error = {"code": code, "message": message, **extra}


class InputRequired(Exception):
    def __init__(self, questions, state=None):
        self.result = {"resultType": "input_required", "inputRequests": questions}
        if state is not None:
            self.result["requestState"] = state


def text(value):
    return {"content": [{"type": "text", "text": value}]}


def data(**fields):
    return {"content": [], "structuredContent": fields}


class Call:
    def __init__(self, server, message):
        self.server = server
        self.id = message["id"]
        self.params = message.get("params", {})
        self.arguments = self.params.get("arguments", {})
        self.meta = self.params.get("_meta", {})
        self.modern = VERSION in self.meta
        self.capabilities = self.meta.get(CAPABILITIES, server.client_capabilities)
        self.cancelled = threading.Event()

    def progress(self, done, total):
        if "progressToken" in self.meta:
            token = self.meta["progressToken"]
            self.server.notify(
                "notifications/progress", progressToken=token, progress=done, total=total
            )

    def log(self, level, message):
        if not self.modern or "io.modelcontextprotocol/logLevel" in self.meta:
            self.server.notify("notifications/message", level=level, data=message)

    def ask(self, state=None, **questions):
        """Return the answers by key, asking in whichever way the era has."""
        if not self.modern:
            return {key: self.server.ask(**question) for key, question in questions.items()}
        answers = self.params.get("inputResponses")
        if isinstance(answers, dict) and all(isinstance(answers.get(k), dict) for k in questions):
            return answers
        raise InputRequired(questions, state)


class MiniServer:
    def __init__(self, eras=("legacy", "modern"), page_size=100):
        self.eras = eras
        self.page_size = page_size
        self.instructions = None
        self.client_capabilities = {}
        self.lists = {"tools": [], "prompts": [], "resources": [], "resourceTemplates": []}
        self.tools, self.prompts, self.calls = {}, {}, {}
        self.quick_tools = set()
        self.watched = set()
        self.methods = {
            "tools/list": lambda call: self._page(call, "tools"),
            "prompts/list": lambda call: self._page(call, "prompts"),
            "resources/list": lambda call: self._page(call, "resources"),
            "resources/templates/list": lambda call: self._page(call, "resourceTemplates"),
            "tools/call": lambda call: self.tools[call.params["name"]](call),
            "prompts/get": lambda call: self.prompts[call.params["name"]](call),
            "resources/subscribe": lambda call: self.watched.add(call.params["uri"]) or {},
            "resources/unsubscribe": lambda call: self.watched.discard(call.params["uri"]) or {},
            "subscriptions/listen": self._listen,
            "initialize": self._initialize,
            "server/discover": lambda _: {"supportedVersions": ["2026-07-28"], **self._offer()},
        }
        self._era = None
        self._streams = {}
        self._answers = {}
        self._ids = itertools.count()
        self._writing = threading.Lock()

    def tool(self, function=None, *, name=None, quick=False, **definition):
        """Register a tool. A `quick` one runs without a thread of its own."""
        if function is None:
            return lambda function: self.tool(function, name=name, quick=quick, **definition)
        name = name or function.__name__
        defaults = {"description": function.__doc__ or name, "inputSchema": {"type": "object"}}
        self.lists["tools"].append({"name": name, **defaults, **definition})
        self.tools[name] = function
        if quick:
            self.quick_tools.add(name)
        return function

    def prompt(self, function):
        self.lists["prompts"].append({"name": function.__name__, "description": "A prompt."})
        self.prompts[function.__name__] = function
        return function

    def write(self, line):
        with self._writing:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()

    def send(self, **message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, **params):
        self.send(method=method, params=params)

    def announce(self, kind):
        self._publish(f"notifications/{kind}/list_changed", lambda w: w.get(f"{kind}ListChanged"))

    def touch(self, uri):
        if self._era == "modern" or uri in self.watched:
            wants = lambda wanted: uri in wanted.get("resourceSubscriptions", ())  # noqa: E731
            self._publish("notifications/resources/updated", wants, uri=uri)

    def ask(self, method, params):
        question_id = f"question-{next(self._ids)}"
        self._answers[question_id] = queue.Queue()
        self.send(id=question_id, method=method, params=params)
        answer = self._answers[question_id].get()
        if "error" in answer:
            raise Refusal(-32603, f"the client refused: {answer['error']['message']}")
        return answer["result"]

    def run(self):
        for line in sys.stdin.buffer:
            message = json.loads(line)
            method = message.get("method")
            if method is None:
                self._answers[message["id"]].put(message)
            elif method == "notifications/cancelled":
                if call := self.calls.get(message["params"]["requestId"]):
                    call.cancelled.set()
            elif "id" in message:
                call = self.calls[message["id"]] = Call(self, message)
                if (
                    method in ("initialize", "server/discover")
                    or call.params.get("name") in self.quick_tools
                ):
                    self._serve(method, call)
                else:
                    threading.Thread(target=self._serve, args=(method, call), daemon=True).start()

    def _serve(self, method, call):
        try:
            era = "modern" if call.modern else "legacy"
            if era not in self.eras or self._era not in (None, era) or method not in self.methods:
                raise Refusal(-32601, "Method not found")
            self._era = era
            result = self.methods[method](call)
            if result is not None:
                stamp = {"resultType": "complete"} if call.modern else {}
                if call.modern and method.endswith(("/list", "/discover")):
                    stamp |= {"ttlMs": 60_000, "cacheScope": "public"}
                self.send(id=call.id, result={**stamp, **result})
        except InputRequired as needed:
            self.send(id=call.id, result=needed.result)
        except Refusal as refusal:
            self.send(id=call.id, error=refusal.error)
        finally:
            del self.calls[call.id]

    def _initialize(self, call):
        self.client_capabilities = call.params["capabilities"]
        info = {"name": "mini", "version": "1"}
        return {"protocolVersion": "2025-11-25", "serverInfo": info, **self._offer()}

    def _offer(self):
        capabilities = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
        capabilities["resources"]["subscribe"] = True
        offer = {"capabilities": {**capabilities, "completions": {}, "logging": {}}}
        return {**offer, "instructions": self.instructions} if self.instructions else offer

    def _page(self, call, key):
        start = int(call.params.get("cursor", 0))
        end = start + self.page_size
        more = {"nextCursor": str(end)} if end < len(self.lists[key]) else {}
        return {key: self.lists[key][start:end], **more}

    def _listen(self, call):
        wanted = self._streams[call.id] = call.params["notifications"]
        self.watched.update(wanted.get("resourceSubscriptions", ()))
        call.cancelled.wait()
        self.watched.difference_update(wanted.get("resourceSubscriptions", ()))
        del self._streams[call.id]

    def _publish(self, method, wants, **params):
        if self._era == "legacy":
            self.notify(method, **params)
        for stream, wanted in list(self._streams.items()):
            if wants(wanted):
                self.notify(
                    method, **params, _meta={"io.modelcontextprotocol/subscriptionId": stream}
                )
