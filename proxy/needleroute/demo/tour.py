"""Plays an agent: the SDK's client calls a real `needleroute serve` over stdio."""

import asyncio
import json
import os
import sys
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mcp import Client, StdioServerParameters

from needleroute_runtime.errors import NeedleRouteError

SERVERS = ("files", "clock", "toolbox")
_START_SECONDS = 120
_PYTHON = (sys.executable, "-P", "-m")
_DELETE = {"tool": "files__delete_file", "arguments": {"path": "old-draft.txt"}}
_STEPS: tuple[tuple[str, str, dict[str, Any]], ...] = (
    (
        "The agent describes what it needs, and gets a few tools in place of them all.",
        "search_tools",
        {"query": "how long is it from one date to another", "limit": 3},
    ),
    (
        "It calls one. The server marks it read-only, so one approval in the client covers it.",
        "call_read_tool",
        {"tool": "clock__days_between", "arguments": {"start": "1969-07-20", "end": "1972-12-14"}},
    ),
    (
        "Or it hands over the request. When sure, NeedleRoute picks the tool and runs it.",
        "route",
        {"request": "generate a random UUID", "execute": True},
    ),
    (
        "It fills in the arguments if it is sure of them too, and otherwise runs nothing.",
        "route",
        {"request": "what time is it in Asia/Tokyo", "execute": True},
    ),
    (
        "When unsure, it does not guess. With a provider configured, an LLM would decide.",
        "route",
        {"request": "book a table for two on Friday"},
    ),
    ("A destructive tool cannot slip through the everyday call.", "call_tool", _DELETE),
    ("It needs the call that a client always asks about.", "call_destructive_tool", _DELETE),
)


@dataclass(frozen=True)
class Step:
    point: str
    tool: str
    arguments: dict[str, Any]
    milliseconds: float
    is_error: bool
    text: str
    answer: Any


async def run_tour(folder: Path) -> AsyncIterator[Step]:
    """Everything, the proxy's own state included, is kept in `folder`."""
    environment = {**os.environ, "NEEDLEROUTE_HOME": str(folder), "NEEDLEROUTE_LOG_FORMAT": "text"}
    environment.setdefault("NEEDLEROUTE_LOG_LEVEL", "warning")
    _set_up(folder)
    proxy = StdioServerParameters(
        command=_PYTHON[0], args=[*_PYTHON[1:], "needleroute", "serve"], env=environment
    )
    async with Client(proxy) as client:
        await _until_indexed(client)
        for point, tool, arguments in _STEPS:
            start = time.perf_counter()
            result = await client.call_tool(tool, arguments)
            elapsed = (time.perf_counter() - start) * 1000
            text = "".join(block.text for block in result.content if block.type == "text")
            yield Step(
                point,
                tool,
                arguments,
                elapsed,
                bool(result.is_error),
                text,
                result.structured_content,
            )


def _set_up(folder: Path) -> None:
    documents = folder / "documents"
    documents.mkdir()
    (documents / "old-draft.txt").write_text("To be thrown away.\n", encoding="utf-8")
    servers = [
        {
            "name": name,
            "command": [*_PYTHON, "needleroute.demo.servers", name],
            "cwd": "documents",
            "inherit_env": ["PYTHONPATH"],
        }
        for name in SERVERS
    ]
    (folder / "config.yaml").write_text(json.dumps({"upstream_servers": servers}), encoding="utf-8")


async def _until_indexed(client: Client) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while time.monotonic() < deadline:
        found = await client.call_tool("search_tools", {"query": "time"})
        if not found.is_error and not found.structured_content["pending"]:
            return
        await asyncio.sleep(0.2)
    raise NeedleRouteError(f"the demo's servers did not start in {_START_SECONDS} seconds")
