"""Risk classes: the config beats a server's annotations, which beat our own reading."""

from collections.abc import Mapping
from typing import Any

from needleroute.policy.destructive import looks_destructive
from needleroute.policy.tool import Risk, Tool
from needleroute_runtime.errors import NeedleRouteError

CALL_TOOLS: dict[Risk, str] = {
    "read": "call_read_tool",
    "write": "call_tool",
    "destructive": "call_destructive_tool",
}
_SEVERITY = {risk: rank for rank, risk in enumerate(CALL_TOOLS)}


class CallRefusedError(NeedleRouteError):
    """The tool is riskier than the way in which it was called allows."""


def stricter(first: Risk, second: Risk) -> Risk:
    return first if _SEVERITY[first] >= _SEVERITY[second] else second


def check_call(tool: Tool, allowed: Risk) -> None:
    """Raise `CallRefusedError` unless the tool's class is `allowed` or milder."""
    if stricter(allowed, tool.risk) != allowed:
        raise CallRefusedError(
            f"{tool.id} is a {tool.risk} tool and was not run; call it with {CALL_TOOLS[tool.risk]}"
        )


def declared_risk(definition: Mapping[str, Any]) -> Risk:
    """The class that a checked definition earns before the config has its say."""
    hints = definition.get("annotations") or {}
    read_only, destructive = hints.get("readOnlyHint") is True, hints.get("destructiveHint")
    if read_only and destructive is not True:
        return "read"
    if isinstance(destructive, bool) and not read_only:
        return "destructive" if destructive else "write"
    # The server is silent, or claims both. Some SDKs set destructiveHint on every tool.
    description = definition.get("description") or ""
    if looks_destructive(definition["name"], description, definition["inputSchema"]):
        return "destructive"
    return "read" if read_only else "write"
