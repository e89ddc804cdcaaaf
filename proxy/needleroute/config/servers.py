"""One server's entry, from the ways in which people write it to an `UpstreamConfig`."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from needleroute.config.errors import describe
from needleroute.config.upstreams import UpstreamConfig
from needleroute.config.variables import expand_home, expand_variables

_HTTP_NAMES = {"streamablehttp", "streamable", "remote"}
_BACKSLASH_IN_PATH = re.compile(r"\\(?=\w)")

Entry = dict[str, Any]


def tidy_entry(raw: object) -> Entry:
    """Fold `args` into `command`, `type` into `transport`, and make values text.

    Variables stay as they are. Raises `ValueError`.
    """
    if not isinstance(raw, dict):
        raise ValueError("should be a section with `command` or `url`")
    entry = {key: value for key, value in raw.items() if value is not None}
    if "url" in entry and not entry.get("command"):
        entry.pop("command", None)
    if "command" in entry:
        entry["command"] = _command_line(entry["command"], entry.pop("args", []))
    elif not entry.get("args"):
        entry.pop("args", None)
    if "type" in entry:
        entry.setdefault("transport", entry.pop("type"))
    if isinstance(transport := entry.get("transport"), str):
        name = re.sub(r"[-_ ]", "", transport.lower())
        entry["transport"] = "http" if name in _HTTP_NAMES else name.replace("local", "stdio")
    if "enabled" in entry:
        entry["disabled"] = not is_true(entry.pop("enabled")) or entry.get("disabled", False)
    for key in ("env", "headers"):
        if isinstance(entry.get(key), dict):
            pairs = entry[key].items()
            entry[key] = {str(name): _text(value) for name, value in pairs if value is not None}
    return entry


def resolve_entry(entry: Entry, folder: Path) -> UpstreamConfig:
    """Expand variables, `~`, `env_file` and a relative `cwd`. Raises `ValueError`."""
    written = _validate({key: value for key, value in entry.items() if key != "env_file"})
    if written.disabled:
        return written
    entry = expand_variables(entry, own=written.env)
    env = {name: expand_home(value) for name, value in entry.get("env", {}).items()}
    if env_file := entry.pop("env_file", None):
        env = _read_env_file(folder / expand_home(str(env_file))) | env
    entry |= {"env": env, "command": [expand_home(str(part)) for part in entry.get("command", ())]}
    if written.cwd:
        entry["cwd"] = str(folder / expand_home(str(entry["cwd"])))
    return _validate(entry)


def is_true(value: object) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


def _validate(entry: Entry) -> UpstreamConfig:
    try:
        return UpstreamConfig.model_validate(entry)
    except ValidationError as error:
        raise ValueError(describe(error, UpstreamConfig)) from None


def _text(value: object) -> object:
    return json.dumps(value) if isinstance(value, bool | int | float) else value


def _command_line(command: object, arguments: object) -> list[object]:
    if isinstance(command, str):
        if not (program := command.strip()):
            raise ValueError("command: is empty; name the program to run")
        is_one_path = os.path.isfile(expand_home(program)) or (  # noqa: PTH113 - never raises.
            arguments and re.match(r"[^\s\"']*[/\\]", program) and " -" not in program
        )
        command = [program] if is_one_path else _split(program, "command")
    if isinstance(arguments, str):
        arguments = _split(arguments, "args")
    if not isinstance(command, list) or not isinstance(arguments, list):
        raise ValueError("command and args should each be text or a list, such as [npx, -y, name]")
    return [_text(part) for part in (*command, *arguments)]


def _split(line: str, key: str) -> list[str]:
    """Split as a shell would, except that a Windows path keeps its backslashes."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if _BACKSLASH_IN_PATH.search(line):
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError:
        raise ValueError(f"{key}: a quote is not closed; close it, or write a list") from None


def _read_env_file(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        with path.open(encoding="utf-8-sig") as stream:
            values = dotenv_values(stream=stream, interpolate=False)
    except OSError as error:
        raise ValueError(f"env_file: {path} cannot be read: {error.strerror}") from None
    return {name: value for name, value in values.items() if value is not None}
