"""Reads the rules that clients keep outside a server's own entry, which a proxy would bypass."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from needleroute.clients import locations
from needleroute.config.dialects import ClientServer, names, section
from needleroute.config.documents import Document, read_document

_CURSOR_RULE = re.compile(r"Mcp\((.+?):(.+)\)")


@dataclass
class Restrictions:
    """A rule is a glob over a tool's name as the client spells it: a prefix, then the tool."""

    denied: list[str] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    """Tools that the client always asks about."""
    blocked_servers: list[Document] = field(default_factory=list)
    """Each has a `serverName`, `serverCommand` or `serverUrl`."""
    allow_lists: list[list[Document]] = field(default_factory=list)

    def permits(self, server: ClientServer) -> bool:
        return not _matches(server, self.blocked_servers) and all(
            _matches(server, allowed) for allowed in self.allow_lists
        )

    def block(self, servers: Iterable[str]) -> None:
        self.blocked_servers += [{"serverName": name} for name in servers]


def tools_under(rules: Iterable[str], server: str) -> list[str]:
    """The globs of tool names that `server__tool` rules give for one server."""
    spellings = {server, re.sub(r"[^\w-]", "_", server)}
    found = []
    for rule in rules:
        for spelling in spellings:
            if rule.startswith(f"{spelling}__"):
                found.append(rule.removeprefix(f"{spelling}__"))
            elif fnmatchcase(spelling, (parts := rule.split("__", 1))[0]):
                found.append(parts[1] if parts[1:] else "*")
    return list(dict.fromkeys(found))


def read_restrictions(client: str, project: Path, *, scoped: bool) -> Restrictions:
    """For the user's own servers (not `scoped`), a rule of any known project holds everywhere."""
    found = Restrictions()
    if client == "claude-code":
        _read_claude_code(found, project, scoped)
    elif client == "cursor":
        for settings in _existing(locations.cursor_settings_files(project)):
            rules = map(_CURSOR_RULE.fullmatch, names(section(settings, "permissions").get("deny")))
            found.denied += [f"{rule[1]}__{rule[2]}" for rule in rules if rule]
    elif client == "codex":
        for settings in _existing([project / ".codex/config.toml"]):
            for name in (servers := section(settings, "mcp_servers")):
                entry = section(servers, name)
                found.denied += [f"{name}__{tool}" for tool in names(entry.get("disabled_tools"))]
                found.block([name] if entry.get("enabled") is False else [])
    elif client == "gemini":
        for folder in (locations.gemini_folder(), project / ".gemini"):
            _read_gemini(found, folder)
    return found


def _read_claude_code(found: Restrictions, project: Path, scoped: bool) -> None:
    state = next(_existing([locations.claude_state_file()]), {})
    projects = [project] if scoped else [project, *map(Path, section(state, "projects"))]
    per_project = [section(state, "projects", path.as_posix()) for path in projects]
    for settings in (*per_project, *_existing(locations.claude_settings_files(projects))):
        for key, rules in (("deny", found.denied), ("ask", found.asked)):
            given = names(section(settings, "permissions").get(key))
            rules += [
                rule.removeprefix("mcp__") for rule in given if rule.startswith(("mcp__", "*"))
            ]
        found.block(names(settings.get("disabledMcpServers")))
        found.block(names(settings.get("disabledMcpjsonServers")) if scoped else [])
        found.blocked_servers += _tables(settings.get("deniedMcpServers"))
        if "allowedMcpServers" in settings:
            found.allow_lists.append(_tables(settings["allowedMcpServers"]))


def _read_gemini(found: Restrictions, folder: Path) -> None:
    for settings in _existing([folder / "settings.json"]):
        excluded = names(settings.get("excludeTools")) + names(
            section(settings, "tools").get("exclude")
        )
        found.denied += [rule for name in excluded for rule in _gemini_rules(name)]
        found.block(names(section(settings, "mcp").get("excluded")))
        if allowed := names(section(settings, "mcp").get("allowed")):
            found.allow_lists.append([{"serverName": name} for name in allowed])
    for switches in _existing([folder / "mcp-server-enablement.json"]):
        found.block(name for name in switches if section(switches, name).get("enabled") is False)
    for policy in _existing(sorted(folder.glob("policies/*.toml"))):
        for rule in _tables(policy.get("rule")):
            tools, server = names(rule.get("toolName")), rule.get("mcpName")
            if server:
                rules = [f"{server}__{tool}" for tool in tools or ["*"]]
            else:
                rules = [each for tool in tools for each in _gemini_rules(tool, bare=False)]
            if rule.get("decision") == "deny":
                found.denied += rules
            elif rule.get("decision") == "ask_user":
                found.asked += rules


def _gemini_rules(name: str, *, bare: bool = True) -> list[str]:
    """Gemini writes `server__tool`, `mcp_server_tool`, or in older settings the tool alone."""
    if "__" in name:
        return [name]
    if name.startswith("mcp_"):
        return [name.removeprefix("mcp_").replace("_", "__", 1)]
    return [f"*__{name}"] if bare and "(" not in name else []


def _matches(server: ClientServer, patterns: Iterable[Document]) -> bool:
    url = server.entry.get("url")
    return any(
        str(pattern.get("serverName")).lower() == server.name.lower()
        or pattern.get("serverCommand", False) == server.entry.get("command")
        or (isinstance(url, str) and fnmatchcase(url, str(pattern.get("serverUrl"))))
        for pattern in patterns
    )


def _tables(value: Any) -> list[Document]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _existing(paths: Iterable[Path]) -> Iterator[Document]:
    return (read_document(path) for path in dict.fromkeys(paths) if path.is_file())
