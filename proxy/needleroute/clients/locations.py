"""Where each client keeps its servers and its rules."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Source:
    """One list of servers in one client's file."""

    client: str
    path: Path
    keys: tuple[str, ...]
    project: Path | None = None
    """The folder that these servers are confined to, if any."""


def find_sources(project: Path) -> list[Source]:
    """The user's own lists, then those of `project`, where their files exist."""
    editor, usual = _application_data() / "Code" / "User", ("mcpServers",)
    own = [
        Source("claude-desktop", _application_data() / "Claude/claude_desktop_config.json", usual),
        Source("claude-code", claude_state_file(), usual),
        Source("cursor", Path.home() / ".cursor/mcp.json", usual),
        Source("vscode", editor / "mcp.json", ("servers",)),
        Source("vscode", editor / "settings.json", ("mcp", "servers")),
        Source("codex", _folder("CODEX_HOME", ".codex") / "config.toml", ("mcp_servers",)),
        Source("gemini", gemini_folder() / "settings.json", usual),
    ]
    local = ("projects", project.as_posix(), "mcpServers")
    scoped = [
        Source("claude-code", claude_state_file(), local, project),
        Source("claude-code", project / ".mcp.json", usual, project),
        Source("cursor", project / ".cursor/mcp.json", usual, project),
        Source("vscode", project / ".vscode/mcp.json", ("servers",), project),
        Source("codex", project / ".codex/config.toml", ("mcp_servers",), project),
        Source("gemini", project / ".gemini/settings.json", usual, project),
    ]
    taken = {(source.path, source.keys) for source in own}  # The project may be the home folder.
    scoped = [source for source in scoped if (source.path, source.keys) not in taken]
    return [source for source in (*own, *scoped) if source.path.is_file()]


def claude_state_file() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", "") / ".claude.json"


def claude_settings_files(projects: list[Path]) -> list[Path]:
    managed = {
        "darwin": "/Library/Application Support/ClaudeCode",
        "win32": "C:/Program Files/ClaudeCode",
    }.get(sys.platform, "/etc/claude-code")
    folders = [_folder("CLAUDE_CONFIG_DIR", ".claude"), *(path / ".claude" for path in projects)]
    files = [
        folder / name for folder in folders for name in ("settings.json", "settings.local.json")
    ]
    return [Path(managed, "managed-settings.json"), *files]


def cursor_settings_files(project: Path) -> list[Path]:
    return [
        _folder("CURSOR_CONFIG_DIR", ".cursor") / "cli-config.json",
        project / ".cursor/cli.json",
    ]


def gemini_folder() -> Path:
    return _folder("GEMINI_CLI_HOME", "") / ".gemini"


def _folder(variable: str, in_home: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / in_home)


def _application_data() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    if sys.platform == "win32":
        return _folder("APPDATA", "AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", ".config")
