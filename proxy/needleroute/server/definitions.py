"""The proxy's own tools, as clients list them."""

from collections.abc import Sequence

from needleroute.config.routing import MAX_RESULTS
from needleroute.policy.risk import CALL_TOOLS
from needleroute.wire.protocol import Json

_MAX_SERVICES_NAMED = 100
_TOOL_ID = {"type": "string", "description": "A tool id from search_tools."}
_ARGUMENTS = {
    "type": "object",
    "description": "The tool's own arguments.",
    "additionalProperties": True,
}
_READ_ONLY = {"readOnlyHint": True, "destructiveHint": False}
_WRITES = {"readOnlyHint": False, "destructiveHint": False}
_LOCAL = {**_READ_ONLY, "idempotentHint": True, "openWorldHint": False}


def own_tools(services: Sequence[str], route_executes: str) -> list[Json]:
    call = {"tool": _TOOL_ID, "arguments": _ARGUMENTS}
    search = {
        "query": {"type": "string", "description": "What you want to do, or a tool's name."},
        "limit": {"type": "integer", "minimum": 1, "maximum": MAX_RESULTS},
        "recent": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Ids of tools you just used; they win near-ties.",
        },
    }
    route = {
        "request": {"type": "string", "description": "The request, with the values it needs."},
        "arguments": {**_ARGUMENTS, "description": "The tool's arguments, if you know them."},
        "execute": {"type": "boolean", "default": False},
    }
    runnable = "read" if route_executes == "read" else "read or write"
    return [
        _tool(
            "search_tools",
            "Search tools",
            f"Find the right tool for a task, with its arguments and risk. {_naming(services)}",
            search,
            _LOCAL,
        ),
        _tool(
            "describe_tool",
            "Describe a tool",
            "Get a tool's whole definition, with nothing shortened.",
            {"tool": _TOOL_ID},
            _LOCAL,
        ),
        _tool(
            CALL_TOOLS["read"],
            "Call a read-only tool",
            "Run a tool whose risk is read.",
            call,
            _READ_ONLY,
        ),
        _tool(
            CALL_TOOLS["write"],
            "Call a tool",
            "Run a tool whose risk is read or write.",
            call,
            _WRITES,
        ),
        _tool(
            CALL_TOOLS["destructive"],
            "Call a destructive tool",
            "Run a tool whose risk is destructive: it may delete, overwrite, pay or run commands.",
            call,
            {"readOnlyHint": False, "destructiveHint": True},
        ),
        _tool(
            "route",
            "Route a request",
            "Choose one tool for a request and fill in its arguments. "
            f"With execute, also run it if its risk is {runnable}.",
            route,
            _READ_ONLY if route_executes == "read" else _WRITES,
        ),
    ]


def _naming(services: Sequence[str]) -> str:
    if not services:
        return "No services are connected."
    names = ", ".join(services[:_MAX_SERVICES_NAMED])
    more = " and more" if len(services) > _MAX_SERVICES_NAMED else ""
    return f"Use it first for anything that involves these connected services: {names}{more}."


def _tool(name: str, title: str, description: str, properties: Json, hints: Json) -> Json:
    """The first property is the required one."""
    return {
        "name": name,
        "title": title,
        "description": description,
        "inputSchema": {"type": "object", "properties": properties, "required": [*properties][:1]},
        "annotations": hints,
    }
