"""The config file that `init` adds to. What the user has written there stays as it is."""

import hashlib
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from needleroute.config import Config, ConfigError
from needleroute.config.documents import parse_document, read_text, syntax_of
from needleroute.config.loader import build_config
from needleroute.config.servers import Entry, tidy_entry
from needleroute.home import home
from needleroute.stores.files import write_atomically

_HEADER = "# NeedleRoute's config. Edits apply while it runs; `needleroute status` checks them.\n"
_IDENTITY = ("command", "url", "env", "env_file", "headers", "cwd")


def project_config_path(project: Path) -> Path:
    """Outside the project, where no secret in it can be committed."""
    digest = hashlib.sha256(bytes(project)).hexdigest()[:8]
    return home() / "projects" / f"{project.name}-{digest}.yaml"


class Target:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._yaml = YAML()
        self._yaml.preserve_quotes = True
        self._yaml.width = 4096
        self._yaml.indent(mapping=2, sequence=4, offset=2)
        self.is_changed = not path.exists()

        text = read_text(path)[0].replace("\r\n", "\n") if path.exists() else _HEADER
        existing = parse_document(text, path)
        build_config(existing, path)
        servers = existing.get("upstream_servers") or []
        if syntax_of(text, path) != "yaml" or not isinstance(servers, list):
            raise ConfigError(
                f"{path}: init adds only to a YAML list of upstream_servers;"
                " name a new .yaml file with --config"
            )
        self._entries = {str(entry["name"]): tidy_entry(entry) for entry in servers}
        self._document: Any = self._yaml.load(text if existing else "upstream_servers:")
        self._preamble = (
            "" if existing or not text.lstrip().startswith("#") else f"{text.rstrip()}\n"
        )

    def add_server(self, name: str, entry: Entry, client: str) -> tuple[str, bool]:
        """Return the server's name here and whether it is new. A twin is not added again."""
        for existing, other in sorted(self._entries.items(), key=lambda item: item[0] != name):
            if all((other.get(key) or None) == (entry.get(key) or None) for key in _IDENTITY):
                return existing, False
        while name in self._entries:
            name = f"{name}-{client}"
        self._entries[name] = entry
        if not self._document.get("upstream_servers"):
            self._document["upstream_servers"] = []
        written = {key: value for key, value in entry.items() if value not in ({}, [])}
        self._document["upstream_servers"].append({"name": name, **written})
        if "command" in written:
            command = self._yaml.seq(written["command"])
            command.fa.set_flow_style()
            self._document["upstream_servers"][-1]["command"] = command
        self.is_changed = True
        return name, True

    def disable(self, name: str) -> None:
        for entry in self._document["upstream_servers"]:
            if entry["name"] == name:
                entry["disabled"] = True

    def add_globs(self, section: str, key: str, globs: Iterable[str]) -> None:
        listed = (self._document.get(section) or {}).get(key) or []
        listed = [listed] if isinstance(listed, str) else listed
        if new := [glob for glob in dict.fromkeys(globs) if glob not in listed]:
            listed.extend(new)
            self._section(self._document, section)[key] = listed
            self.is_changed = True

    def allow_only(self, server: str, tools: list[str]) -> None:
        """Where two lists apply to one server, a tool must be on both."""
        only = self._section(self._section(self._document, "gating"), "only")
        before = only.get(server)
        before = [before] if isinstance(before, str) else before
        kept = tools if before in (None, ["*"]) else [tool for tool in before if tool in tools]
        if kept != before:
            only[server] = kept
            self.is_changed = True

    def config(self) -> Config:
        return build_config(parse_document(self._text(), self.path), self.path)

    def save(self) -> None:
        if self.is_changed:
            self.config()  # Never write what would not load.
            write_atomically(self.path, self._text().encode())

    def _text(self) -> str:
        stream = io.StringIO()
        self._yaml.dump(self._document, stream)
        return self._preamble + stream.getvalue()

    @staticmethod
    def _section(parent: Any, key: str) -> Any:
        if parent.get(key) is None:
            parent[key] = {}
        return parent[key]
