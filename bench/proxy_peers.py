"""The proxies that ours is timed against, each in front of the server that its arguments start.

python bench/proxy_peers.py relay|fastmcp PORT COMMAND...   (port 0 means stdio)
python bench/proxy_peers.py bm25 0 TOOLS.json
"""

import asyncio
import itertools
import sys


async def relay(port, command):
    """The floor: parse each message and change its id, with no checks and no bridging."""
    import orjson

    server = await asyncio.create_subprocess_exec(*command, stdin=-1, stdout=-1, limit=1 << 27)
    ids, waiting = itertools.count(), {}

    def forward(line, reply):
        message = orjson.loads(line)
        if "id" in message:
            waiting[number := next(ids)] = message["id"], reply
            message["id"] = number
        server.stdin.write(orjson.dumps(message) + b"\n")
        return "id" in message

    async def answer():
        async for line in server.stdout:
            message = orjson.loads(line)
            message["id"], reply = waiting.pop(message["id"])
            reply(orjson.dumps(message) + b"\n")

    async def app(scope, receive, send):
        body, event = b"", {"more_body": True}
        while event.get("more_body"):
            body += (event := await receive())["body"]
        reply = loop.create_future()
        body = await reply if forward(body, reply.set_result) else b""
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    loop, answering = asyncio.get_running_loop(), asyncio.create_task(answer())
    if port:
        import uvicorn

        options = {"lifespan": "off", "log_level": "error", "timeout_keep_alive": 120}
        await uvicorn.Server(uvicorn.Config(app, port=port, **options)).serve()
    else:
        lines = asyncio.StreamReader(1 << 27)
        await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
        output, _ = await loop.connect_write_pipe(asyncio.Protocol, sys.stdout)
        async for line in lines:
            forward(line, output.write)
    answering.cancel()


async def fastmcp(port, command):
    """FastMCP at its quickest: one connected client for all requests, and JSON over HTTP."""
    from fastmcp import Client
    from fastmcp.client.transports import StdioTransport
    from fastmcp.server import create_proxy

    async with Client(StdioTransport(command[0], command[1:])) as upstream:
        proxy = create_proxy(upstream)
        if port:
            await proxy.run_http_async(
                show_banner=False,
                port=port,
                json_response=True,
                log_level="error",
                uvicorn_config={"timeout_keep_alive": 120},
            )
        else:
            await proxy.run_stdio_async(show_banner=False, log_level="error")


async def bm25(port, arguments):
    """FastMCP's search over tools that it holds itself, so that it never has to list them again."""
    import json
    from pathlib import Path

    from fastmcp import FastMCP
    from fastmcp.server.transforms.search import BM25SearchTransform
    from fastmcp.tools import Tool

    server = FastMCP("catalogue", transforms=[BM25SearchTransform(max_results=10)])
    for tool in json.loads(Path(arguments[0]).read_text()):
        description, schema = tool["description"], tool["inputSchema"]
        server.add_tool(Tool(name=tool["name"], description=description, parameters=schema))
    await server.run_stdio_async(show_banner=False, log_level="error")


if __name__ == "__main__":
    import uvloop

    peer, port, *command = sys.argv[1:]
    uvloop.run({"relay": relay, "fastmcp": fastmcp, "bm25": bm25}[peer](int(port), command))
