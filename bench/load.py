"""Minimal MCP clients for generating load, which cost far less than the servers they measure."""

import asyncio
import itertools

import httptools
import orjson

ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "load", "version": "1"},
}


class LoadClient:
    def __init__(self, modern):
        self.modern = modern
        self._ids = itertools.count(1)

    async def exchange(self, message):
        raise NotImplementedError

    async def shake_hands(self):
        if self.modern:
            await self.request("server/discover", {})
        else:
            await self.request("initialize", HELLO)
            await self.exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    async def request(self, method, params):
        params = {**params, "_meta": ENVELOPE} if self.modern else params
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        answer = await self.exchange(message)
        assert answer["id"] == message["id"] and "result" in answer, answer
        return answer["result"]

    async def call(self, name, arguments):
        return await self.request("tools/call", {"name": name, "arguments": arguments})


class StdioLoad(LoadClient):
    """Any number of requests may be under way at once."""

    @classmethod
    async def start(cls, command, env, modern=True):
        self = cls(modern)
        pipes = {"stdin": -1, "stdout": -1, "stderr": asyncio.subprocess.DEVNULL}
        self.process = await asyncio.create_subprocess_exec(
            *command, env=env, limit=1 << 27, **pipes
        )
        self._waiting = {}
        self._reading = asyncio.create_task(self._read())
        return await self.shake_hands()

    async def exchange(self, message):
        self.process.stdin.write(orjson.dumps(message) + b"\n")
        if "id" in message:
            answer = self._waiting[message["id"]] = asyncio.get_running_loop().create_future()
            return await answer
        return None

    async def close(self):
        self.process.stdin.close()
        await self.process.wait()

    async def _read(self):
        async for line in self.process.stdout:
            if "method" not in (message := orjson.loads(line)):
                self._waiting.pop(message["id"]).set_result(message)
        for answer in self._waiting.values():
            answer.set_exception(EOFError("the server exited"))


class HttpLoad(LoadClient):
    """One kept-alive connection, with one request at a time."""

    @classmethod
    async def start(cls, port, modern=True):
        self = cls(modern)
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._parser = httptools.HttpResponseParser(self)
        self._head = (
            b"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1:%d\r\nContent-Type: application/json\r\n"
            b"Accept: application/json, text/event-stream\r\n" % port
        )
        return await self.shake_hands()

    async def exchange(self, message):
        body, head = orjson.dumps(message), self._head
        if self.modern:
            head += (
                b"MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: %s\r\n"
                % message["method"].encode()
            )
            if name := message["params"].get("name"):
                head += b"Mcp-Name: %s\r\n" % name.encode()
        self._body, self._is_complete = b"", False
        self._writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
        while not self._is_complete:
            data = await self._reader.read(1 << 20)
            assert data, "the server hung up"
            self._parser.feed_data(data)
        if "id" not in message:
            return None
        lines = (line.removeprefix(b"data: ") for line in self._body.splitlines())
        messages = [orjson.loads(line) for line in lines if line.startswith(b"{")]
        (answer,) = (message for message in messages if "method" not in message)
        return answer

    async def close(self):
        self._writer.close()

    def on_header(self, name, value):
        if name.lower() == b"mcp-session-id" and name not in self._head:
            self._head += b"%s: %s\r\n" % (name, value)

    def on_body(self, body):
        self._body += body

    def on_message_complete(self):
        self._is_complete = True
