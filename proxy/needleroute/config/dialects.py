"""Reads MCP clients' own server lists, each in its dialect."""

import glob
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from needleroute.config.documents import Document
from needleroute.config.errors import closest
from needleroute.config.servers import Entry, is_true, tidy_entry
from needleroute.config.upstreams import UpstreamConfig
from needleroute.config.variables import map_text

logger = logging.getLogger(__name__)

SERVER_LISTS = (("mcpServers",), ("mcp_servers",), ("servers",), ("mcp", "servers"))
_RENAMED = {
    "httpUrl": "url",
    "serverUrl": "url",
    "transportType": "type",
    "envFile": "env_file",
    "http_headers": "headers",
    "env_vars": "inherit_env",
    "startup_timeout_sec": "connect_timeout",
    "tool_timeout_sec": "timeout",
}
_OAUTH_KEYS = {
    "clientid": "client_id",
    "clientsecret": "client_secret",
    "redirecturi": "redirect_uri",
    "scopes": "scopes",
    "issuer": "issuer",
}
_ALLOW_LISTS = ("includeTools", "enabled_tools", "tools")
_DENY_LISTS = ("excludeTools", "disabled_tools", "disabledTools")
# Without these a server would run with less protection, or with no credentials.
_CLIENT_ONLY = ("headersHelper", "authProviderType", "sandboxEnabled")
_LONGEST_TIMEOUT_S = 3600  # Clients' `timeout` is in seconds or milliseconds.
_EDITOR_VARIABLE = re.compile(r"\$\{(?:(env|input):([^}]+)|(\w+|/))\}")
_BARE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")
_NEEDLEROUTE = re.compile(r"(?:^|[/\\])needleroute(?:\.exe|\[.*\]|[@=].*)?$", re.IGNORECASE)


@dataclass
class ClientServer:
    name: str
    entry: Entry = field(default_factory=dict)
    """In our own keys, with variables not yet expanded."""
    problem: str | None = None
    denied: list[str] = field(default_factory=list)
    """Globs of tool names."""
    allowed: list[str] | None = None
    supplied: dict[str, str] = field(default_factory=dict)
    """Variables whose values only the client has, and how its dialect asks for each."""


def find_server_lists(document: Document) -> list[tuple[str, ...]]:
    return [keys for keys in SERVER_LISTS if keys[-1] in section(document, *keys[:-1])]


def section(document: Any, *keys: str) -> Document:
    """The mapping at these keys, or an empty one."""
    for key in keys:
        document = document.get(key) if isinstance(document, dict) else None
    return document if isinstance(document, dict) else {}


def names(value: object) -> list[str]:
    """A client's list of names, however it is written."""
    return [str(item) for item in value] if isinstance(value, list) else [str(value)] * bool(value)


def tool_glob(server: str, tool: str) -> str:
    return f"{glob.escape(server)}__{tool}"


def read_servers(
    document: Document, keys: Sequence[str], path: Path, project: Path | None = None
) -> list[ClientServer]:
    """Every server at `keys` but NeedleRoute itself. A bad entry has its `problem` set."""
    settings = section(document, "mcp")  # Gemini CLI's switches.
    servers = []
    for name, raw in section(document, *keys).items():
        server = ClientServer(str(name))
        try:
            _translate(server, raw, path, project)
        except ValueError as error:
            server.problem = str(error)
        permitted = server.name in names(settings.get("allowed") or server.name)
        if not permitted or server.name in names(settings.get("excluded")):
            server.entry["disabled"] = True
        if not runs_needleroute(server.entry):
            servers.append(server)
    return servers


def runs_needleroute(entry: Entry) -> bool:
    words = " ".join(map(str, entry.get("command", ()))).split()
    return "serve" in words and any(map(_NEEDLEROUTE.search, words[: words.index("serve")]))


def _translate(server: ClientServer, raw: object, path: Path, project: Path | None) -> None:
    if not isinstance(raw, dict):
        raise ValueError("should be an object with `command` or `url`")
    for key in _CLIENT_ONLY:
        if raw.get(key):
            raise ValueError(f"{key} is a feature of the client that NeedleRoute lacks")
    server.denied = [tool for key in _DENY_LISTS for tool in names(raw.get(key))]
    server.allowed = next(
        (names(raw[k]) for k in _ALLOW_LISTS if isinstance(raw.get(k), list)), None
    )

    is_gemini = path.parent.name == ".gemini"
    entry = {_RENAMED.get(str(key), str(key)): value for key, value in raw.items()}
    if "httpUrl" in raw:
        entry |= {"url": raw["httpUrl"], "type": "http"}
    elif is_gemini and "url" in raw:
        entry.setdefault("type", "sse")
    if isinstance(timeout := raw.get("timeout"), int) and (
        is_gemini or timeout > _LONGEST_TIMEOUT_S
    ):
        entry["timeout"] = timeout / 1000
    entry["headers"] = _headers(entry) or None
    entry["oauth"] = _oauth(raw) or None

    known = {*UpstreamConfig.model_fields, "env_file", "args", "type", "enabled"}
    for key in entry.keys() - known - {"auth", *_ALLOW_LISTS, *_DENY_LISTS}:
        if match := closest(key, (*known, *_ALLOW_LISTS, *_DENY_LISTS), cutoff=0.75):
            logger.warning("%s: %s: ignoring %s; did you mean %s?", path, server.name, key, match)
    entry = tidy_entry({key: value for key, value in entry.items() if key in known - {"name"}})
    if not is_true(entry.get("disabled", True)):
        del entry["disabled"]
    if is_gemini:
        entry = map_text(entry, lambda text, _: _BARE_VARIABLE.sub(r"${\1}", text))
    server.entry = map_text(entry, lambda text, _: _our_variables(text, project, server.supplied))
    for key in ("cwd", "env_file"):
        if project and isinstance(value := server.entry.get(key), str) and value[:1] not in "~$":
            server.entry[key] = str(project / value)


def _headers(entry: Entry) -> object:
    """Codex names the variables that hold header values."""
    headers = {name: f"${{{var}}}" for name, var in section(entry, "env_http_headers").items()}
    if variable := entry.get("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{variable}}}"
    return section(entry, "headers") | headers if headers else entry.get("headers")


def _oauth(raw: Entry) -> Entry:
    given = section(raw, "auth") | section(raw, "oauth")
    spelled = {str(key).lower().replace("_", ""): value for key, value in given.items()}
    return {ours: spelled[theirs] for theirs, ours in _OAUTH_KEYS.items() if theirs in spelled}


def _our_variables(text: str, project: Path | None, supplied: dict[str, str]) -> str:
    """Rewrite the variables of VS Code and Cursor."""
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    if project:
        known |= {"workspaceFolder": str(project), "workspaceFolderBasename": project.name}

    def replace(match: re.Match[str]) -> str:
        kind, argument, word = match.groups()
        if kind == "env":
            return f"${{{argument}}}"
        if kind == "input":
            variable = "INPUT_" + re.sub(r"[^A-Z0-9]", "_", argument.upper())
        elif word in ("workspaceFolder", "workspaceFolderBasename") and not project:
            variable = re.sub(r"(?=[A-Z])", "_", word).upper()
        else:
            return known.get(word, match[0])
        supplied[variable] = match[0]
        return f"${{{variable}}}"

    return _EDITOR_VARIABLE.sub(replace, text)
