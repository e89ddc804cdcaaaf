"""Applies the config's `gating`, `risk` and `examples` to one tool."""

import fnmatch
import re
from collections.abc import Iterable

from needleroute.config import Config
from needleroute.policy.definitions import Definition
from needleroute.policy.tool import Risk, Tool


class Globs:
    """Matches a tool's bare name, its id, or `server__name` before any shortening."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._exact = set(patterns)
        wild = [fnmatch.translate(p) for p in self._exact if not set("*?[").isdisjoint(p)]
        self._pattern = re.compile("|".join(wild)) if wild else None

    def match(self, tool_id: str, server: str, name: str) -> bool:
        if not self._exact:
            return False
        names = (name, tool_id, f"{server}__{name}")
        if not self._exact.isdisjoint(names):
            return True
        return self._pattern is not None and any(map(self._pattern.match, names))


class Rules:
    def __init__(self, config: Config) -> None:
        self._included = Globs(config.gating.always_include)
        self._excluded = Globs(config.gating.always_exclude)
        self._allowed = {server: Globs(globs) for server, globs in config.gating.only.items()}
        self._risks: dict[Risk, Globs] = {  # Strictest first.
            "destructive": Globs(config.risk.destructive),
            "write": Globs(config.risk.write),
            "read": Globs(config.risk.read),
        }
        self._examples = config.examples

    def excludes(self, tool_id: str, server: str, name: str) -> bool:
        if server in self._allowed and not self._allowed[server].match(tool_id, server, name):
            return True
        return self._excluded.match(tool_id, server, name)

    def lists(self, tool: Tool) -> bool:
        return self._included.match(tool.id, tool.server, tool.name)

    def tool(self, tool_id: str, server: str, definition: Definition, risk: Risk) -> Tool:
        """Build the tool. `risk` is its class unless the config names another."""
        name = definition["name"]
        for configured, globs in self._risks.items():
            if globs.match(tool_id, server, name):
                risk = configured
                break
        keys = dict.fromkeys((tool_id, f"{server}__{name}", name)) if self._examples else ()
        return Tool(
            id=tool_id,
            server=server,
            name=name,
            description=definition.get("description") or "",
            input_schema=definition["inputSchema"],
            examples=tuple(text for key in keys for text in self._examples.get(key, ())),
            risk=risk,
            definition=definition,
        )
