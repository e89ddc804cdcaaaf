"""Reads a configuration file: our own, a client's, or a mix of the two."""

import logging
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from needleroute.config.dialects import find_server_lists, read_servers, section, tool_glob
from needleroute.config.documents import Document, read_document
from needleroute.config.errors import ConfigError, closest, describe
from needleroute.config.root import Config, GatingConfig
from needleroute.config.servers import Entry, resolve_entry, tidy_entry
from needleroute.config.upstreams import UpstreamConfig
from needleroute.config.variables import UnsetVariableError, expand_home, expand_variables
from needleroute.home import home

logger = logging.getLogger(__name__)

_LITERAL_SECTIONS = ("examples", "gating", "risk")
_MODEL_KEYS = (("toolgate", "embedding_model"), ("needle", "model_path"))
_EDITOR_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex")
# In a client's file other keys are the client's own, but a near miss of these is a typing error.
_GUARDED_KEYS = ("gating", "risk", "trust", "upstream_servers", "toolgate", "escalation", "cascade")


def find_config(path: Path | None = None) -> Path:
    return Path(path).expanduser() if path else home() / "config.yaml"


def load_config(path: Path | None = None) -> Config:
    """Read the file, or with no path config.yaml in NEEDLEROUTE_HOME, which may be absent.

    Raises `ConfigError`, whose message has the file, the key and the fix.
    """
    file = find_config(path)
    if path is None and not file.exists():
        return Config()
    config = build_config(read_document(file), file)
    for name, reason in config.unusable_servers.items():
        logger.warning("%s: leaving out the server %s: %s", file, name, reason)
    return config


def build_config(document: Document, path: Path) -> Config:
    """Make a config from the contents of the file at `path`."""
    try:
        return _build(document, path.absolute())
    except ValidationError as error:
        raise ConfigError(f"{path}: {describe(error, Config)}") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None


def _build(document: Document, path: Path) -> Config:
    settings = _our_settings(document)
    servers = _Servers(path.parent)
    for label, raw in _own_entries(settings.pop("upstream_servers", None)):
        servers.add_own(label, raw)
    literal = {key: settings.pop(key) for key in _LITERAL_SECTIONS if key in settings}
    settings = expand_variables(settings) | literal
    _resolve_paths(settings, path.parent)
    config = Config.model_validate(settings)

    gating = _add_client_servers(servers, document, path, config.gating)
    for name in gating.only.keys() - servers.names:
        fix = f"did you mean `{match}`?" if (match := closest(name, servers.names)) else "remove it"
        raise ValueError(f"gating.only.{name}: no server has this name; {fix}")
    found = {"upstream_servers": tuple(servers.usable), "unusable_servers": servers.unusable}
    return config.model_copy(update={**found, "gating": gating})


def _our_settings(document: Document) -> Document:
    """Leave out a client's keys, `$schema`, and `x-` keys, which hold YAML anchors."""
    lists = find_server_lists(document)
    for keys in lists:
        if not isinstance(section(document, *keys[:-1])[keys[-1]], dict | None):
            raise ValueError(
                f"{'.'.join(keys)}: should map each server's name to its settings;"
                " for a list, use upstream_servers"
            )
    if not lists:
        keys_kept = (key for key in document if not str(key).startswith(("$schema", "x-")))
        for key in document.keys() - Config.model_fields.keys():
            if closest(str(key), ["mcpServers"], cutoff=0.85):
                raise ValueError(f"{key}: unknown key; did you mean `mcpServers`?")
        return {key: document[key] for key in keys_kept}
    theirs = document.keys() - Config.model_fields.keys() - {keys[0] for keys in lists}
    typos = {key for key in theirs if closest(str(key), _GUARDED_KEYS, cutoff=0.82)}
    return {key: value for key, value in document.items() if key in {*Config.model_fields, *typos}}


def _own_entries(servers: object) -> list[tuple[str, object]]:
    if isinstance(servers, dict):
        return [
            (f"upstream_servers.{name}", {"name": name, **raw} if isinstance(raw, dict) else raw)
            for name, raw in servers.items()
        ]
    if not isinstance(servers, list | None):
        raise ValueError("upstream_servers: should be a list, with `- name:` before each server")
    return [(f"upstream_servers[{index}]", raw) for index, raw in enumerate(servers or ())]


class _Servers:
    """A mistake in our own list stops the load. An unset variable costs only its server."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.usable: list[UpstreamConfig] = []
        self.unusable: dict[str, str] = {}
        self.names: set[str] = set()

    def add_own(self, label: str, raw: object) -> None:
        try:
            entry = tidy_entry(raw)
            try:
                self.usable.append(resolve_entry(entry, self._folder))
            except UnsetVariableError as error:
                self.unusable[str(entry["name"])] = str(error)
            self._claim(str(entry["name"]))
        except ValueError as error:
            raise ValueError(f"{label}: {error}") from None

    def add_clients(self, name: str, entry: Entry, problem: str | None) -> None:
        self._claim(name)
        try:
            if problem is None:
                self.usable.append(resolve_entry({"name": name, **entry}, self._folder))
        except ValueError as error:
            problem = str(error)
        if problem:
            self.unusable[name] = problem

    def _claim(self, name: str) -> None:
        if name in self.names:
            raise ValueError(f"two servers have the name {name!r}; rename one")
        self.names.add(name)


def _add_client_servers(
    servers: _Servers, document: Document, path: Path, gating: GatingConfig
) -> GatingConfig:
    """Returns the gating with the client's own tool filters added."""
    in_project = path.parent.name in _EDITOR_FOLDERS and path.parent.parent != Path.home()
    project = path.parent.parent if in_project else Path.cwd()
    excluded, only = list(gating.always_exclude), dict(gating.only)
    for keys in find_server_lists(document):
        for server in read_servers(document, keys, path, project):
            servers.add_clients(server.name, server.entry, server.problem)
            excluded += [tool_glob(server.name, tool) for tool in server.denied]
            if server.allowed is not None:
                only.setdefault(server.name, tuple(server.allowed))
    return gating.model_copy(update={"always_exclude": tuple(excluded), "only": only})


def _resolve_paths(settings: dict[str, Any], folder: Path) -> None:
    """Paths are relative to the file, since a client starts the proxy in any folder."""
    if isinstance(path := section(settings, "metrics").get("db_path"), str) and path:
        settings["metrics"]["db_path"] = str(folder / expand_home(path))
    for name, key in _MODEL_KEYS:
        if isinstance(model := section(settings, name).get(key), str):
            local = folder / expand_home(model)
            if model.startswith(("~", ".")) or (model != "default" and local.is_dir()):
                settings[name][key] = str(local)
