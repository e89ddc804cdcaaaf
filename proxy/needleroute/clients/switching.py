"""Points a client at NeedleRoute, and back again."""

import hashlib
import json
import os
import shutil
import sys
import sysconfig
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from needleroute.clients.editing import edit_servers
from needleroute.clients.importing import Finding
from needleroute.clients.locations import Source
from needleroute.clients.target import Target
from needleroute.config import ConfigError
from needleroute.config.dialects import ClientServer, names, runs_needleroute, section
from needleroute.config.documents import parse_document, read_document, read_text, syntax_of
from needleroute.config.servers import Entry
from needleroute.config.variables import VARIABLE
from needleroute.home import home
from needleroute.stores.files import write_atomically
from needleroute_runtime.errors import NeedleRouteError

_RECORD_FORMAT = 1


def switch(finding: Finding, target: Target, *, dry_run: bool) -> None:
    """Replace the servers that work through us with one entry, after a private backup."""
    source = finding.source
    moving = [each.server for each in finding.servers if each.can_move]
    if not moving:
        return
    name = "needleroute-project" if source.project else "needleroute"
    command = [*_launcher(), "serve", "--config", str(target.path)]
    if not finding.restrictions.permits(ClientServer(name, {"command": command})):
        finding.problem = f"not switched: the client's rules do not allow a server called {name}"
        return
    if exposed := finding.disabled_yet_served(target.config()):
        finding.problem = (
            f"not switched: it disables {', '.join(exposed)}, which {target.path} serves;"
            " give this client its own file with --client and --config"
        )
        return

    text, encoding = read_text(source.path)
    listed = section(parse_document(text, source.path), *source.keys)
    name, entry = _our_entry(listed, name, command)
    _pass_variables(entry, moving, source)
    moved = [server.name for server in moving]
    if not dry_run:
        edited = _edited(text, source.path, source.keys, moved, {name: entry}).encode(encoding)
        record = {"client": source.client, "path": str(source.path), "keys": source.keys}
        _back_up(source.path, record | {"moved": moved, "entry": name, "after": _digest(edited)})
        write_atomically(source.path, edited, private=False)
    finding.switched = moved


def undo(clients: Collection[str], *, dry_run: bool) -> list[Path]:
    """Reverse every switch, newest first. Later edits to a client's file are kept."""
    restored = []
    for record_path in sorted(_backups().glob("*.undo.json"), reverse=True):
        record = read_document(record_path)
        if record["format"] > _RECORD_FORMAT:
            raise NeedleRouteError(f"{record_path} was written by a newer NeedleRoute; upgrade")
        if clients and record["client"] not in clients:
            continue
        path = Path(record["path"])
        if not dry_run:
            _restore(path, _backups() / record["backup"], record)
            record_path.unlink()
        restored.append(path)
    return list(dict.fromkeys(restored))


def _restore(path: Path, backup: Path, record: dict[str, Any]) -> None:
    if not path.exists() or _digest(path.read_bytes()) == record["after"]:
        write_atomically(path, backup.read_bytes(), private=not path.exists())
        return
    keys, ours = record["keys"], record["entry"]
    before = section(parse_document(read_text(backup)[0], path), *keys)
    text, encoding = read_text(path)
    now = section(parse_document(text, path), *keys)
    if not now:
        raise NeedleRouteError(f"{path} no longer lists any server; its backup is {backup}")
    wanted = [name for name in (*record["moved"], ours) if name in before]
    back = {name: before[name] for name in reversed(wanted) if name == ours or name not in now}
    write_atomically(path, _edited(text, path, keys, [ours], back).encode(encoding), private=False)


def _edited(text: str, path: Path, keys: Any, remove: list[str], add: dict[str, Any]) -> str:
    """Edit, then read the result back to be sure that nothing else has changed."""
    edited = edit_servers(text, syntax_of(text, path), keys, remove, add)
    expected = parse_document(text, path)
    servers = section(expected, *keys)
    for name in remove:
        servers.pop(name, None)
    servers.update(add)
    with suppress(ConfigError):
        if parse_document(edited, path) == expected:
            return edited
    raise NeedleRouteError(f"{path} cannot be edited safely, so it is unchanged; edit it by hand")


def _launcher() -> list[str]:
    """A full path, since desktop apps do not have the shell's PATH."""
    script = shutil.which("needleroute", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "needleroute"]


def _our_entry(listed: dict[str, Any], name: str, command: list[str]) -> tuple[str, Entry]:
    """Reuse the entry of an earlier switch, and overwrite no other."""
    while name in listed:
        entry = section(listed, name)
        line = [*names(entry.get("command")), *names(entry.get("args"))]
        if runs_needleroute({"command": line}) and line[-1] == command[-1]:
            return name, json.loads(json.dumps(entry))
        name += "-2"
    return name, {"command": command[0], "args": command[1:]}


def _pass_variables(entry: Entry, servers: list[ClientServer], source: Source) -> None:
    """Have the client hand us the variables that it used to hand these servers, by name."""
    variables = {}
    spelling = "${{env:{}}}" if source.client in ("cursor", "vscode") else "${{{}}}"
    for server in servers:
        used = [match["name"] for match in VARIABLE.finditer(json.dumps(server.entry))]
        for name in filter(None, (*used, *names(server.entry.get("inherit_env")))):
            variables[name] = server.supplied.get(name, spelling.format(name))

    env = section(entry, "env")
    if os.environ.get("NEEDLEROUTE_HOME"):
        env["NEEDLEROUTE_HOME"] = str(home().absolute())
    if source.client in ("cursor", "vscode", "gemini"):
        env |= variables
    elif source.client == "codex" and variables:
        entry["env_vars"] = sorted({*names(entry.get("env_vars")), *variables})
    if env:
        entry["env"] = env
    if source.client in ("vscode", "claude-code"):
        entry["type"] = "stdio"


def _back_up(path: Path, record: dict[str, Any]) -> None:
    stamp = time.time_ns()
    backup = _backups() / f"{stamp}-{record['client']}-{path.name}"
    write_atomically(backup, path.read_bytes())
    record |= {"format": _RECORD_FORMAT, "backup": backup.name}
    write_atomically(_backups() / f"{stamp}.undo.json", json.dumps(record, indent=2).encode())


def _backups() -> Path:
    return home() / "backups"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
