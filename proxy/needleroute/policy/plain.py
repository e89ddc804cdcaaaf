"""Tools from plain dicts, for library users. Nothing here touches the disk."""

from collections.abc import Iterable, Mapping
from typing import Any

from needleroute.config import Config
from needleroute.policy.definitions import Definition, DefinitionError, check_definition
from needleroute.policy.ids import ToolIds
from needleroute.policy.risk import declared_risk
from needleroute.policy.rules import Rules
from needleroute.policy.tool import Tool

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")
_OTHER_KEYS = {*_SCHEMA_KEYS, "server", "id", "type"}


def tools_from_dicts(dicts: Iterable[Mapping[str, Any]], config: Config) -> list[Tool]:
    """Read tools in MCP, OpenAI or Anthropic shape, each with an optional `server` and `id`.

    Without either, a tool's id is its name. Raises `DefinitionError`.
    """
    entries = list(dicts)
    for entry in entries:
        if not isinstance(entry, Mapping):
            raise DefinitionError(f"a tool must be a dict, not {type(entry).__name__}")
    servers = [str(entry.get("server") or "") for entry in entries]
    ids, rules = ToolIds(set(servers)), Rules(config)

    tools: dict[str, Tool] = {}
    for entry, server in zip(entries, servers, strict=True):
        definition, _ = check_definition(_mcp_shape(entry))
        name = definition["name"]
        tool_id = str(entry.get("id") or (ids(server, name) if server else name))
        if tool_id in tools:
            raise DefinitionError(f"two tools are called {tool_id!r}; give each a `server` or `id`")
        if not rules.excludes(tool_id, server, name):
            tools[tool_id] = rules.tool(tool_id, server, definition, declared_risk(definition))
    return list(tools.values())


def _mcp_shape(entry: Mapping[str, Any]) -> Definition:
    if isinstance(entry.get("function"), Mapping):  # OpenAI's chat completions.
        entry = entry["function"]
    definition = {key: value for key, value in entry.items() if key not in _OTHER_KEYS}
    definition["inputSchema"] = next((entry[key] for key in _SCHEMA_KEYS if key in entry), None)
    return definition
