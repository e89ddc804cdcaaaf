"""Reads a YAML, JSON or TOML file into plain values."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from needleroute.config.errors import ConfigError
from needleroute.config.jsonc import to_json

MAX_BYTES = 64 * 2**20
MAX_YAML_CHARACTERS = 4 * 2**20
MAX_VALUES = 2_000_000
MAX_NESTING = 64
_LOOKS_LIKE_JSON = re.compile(r'\s*(?:\{\s*["/}]|/[/*])')
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_YAML_FIXES = {
    "alias": 'put a value that starts with * in quotes, as in "*_admin"',
    "'\\t'": "indent with spaces, not tabs",
    "escape": "put a Windows path in single quotes",
    "mapping values": "check the indentation, and quote a value that holds `: `",
}
_PASTED = {
    "```": "a Markdown code fence, which should go",
    "\u00a0": "a no-break space, which should be a plain one",
    "[\u201c\u201d\u2018\u2019]": "curly quotes, which should be straight",
}

Document = dict[str, Any]


def read_document(path: Path) -> Document:
    """Raises `ConfigError`, naming the file and the line."""
    return parse_document(read_text(path)[0], path)


def read_text(path: Path) -> tuple[str, str]:
    """Return the text, with its line ends as they are, and its encoding."""
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise ConfigError(f"{path}: it is over {MAX_BYTES >> 20} MB; is it the right file?")
        encoding = json.detect_encoding(data)
        return data.decode(encoding), encoding
    except FileNotFoundError:
        raise ConfigError(
            f"{path}: no such file; check the path, or write one with `needleroute init`"
        ) from None
    except OSError as error:
        raise ConfigError(f"{path}: it cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def syntax_of(text: str, path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix == ".toml":
        return "toml"
    return "json" if suffix in (".json", ".jsonc") or _LOOKS_LIKE_JSON.match(text) else "yaml"


def parse_document(text: str, path: Path) -> Document:
    parse = {"json": _parse_json, "toml": _parse_toml, "yaml": _parse_yaml}[syntax_of(text, path)]
    try:
        document = parse(text)
        _check_size(document)
    except ValueError as error:
        raise ConfigError(f"{path}: {error}{_pasted_character(text)}") from None
    except RecursionError:
        raise ConfigError(f"{path}: it is nested more than {MAX_NESTING} deep") from None
    if not isinstance(document, dict | None):
        raise ConfigError(f"{path}: it should hold keys, such as upstream_servers or mcpServers")
    return document or {}


def _pasted_character(text: str) -> str:
    """Name what copying from a web page or a chat leaves behind, which is hard to see."""
    for pattern, what in _PASTED.items():
        if match := re.search(pattern, text):
            line = text.count("\n", 0, match.start()) + 1
            return f"; line {line} has {what}"
    return ""


def _scalar(text: str) -> object:
    """Type a scalar only if that loses nothing: in `env`, 1.10 and 007 must stay as written."""
    if number := _PLAIN_NUMBER.fullmatch(text):
        value = float(text) if number[1] else int(text)
        return value if str(value) == text else text
    return {"true": True, "false": False}.get(text, text)


def _parse_json(text: str) -> object:
    def unique(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(members := dict(pairs)) < len(pairs):
            key, _ = Counter(key for key, _ in pairs).most_common(1)[0]
            raise ValueError(f"the key {key!r} appears twice; keep one")
        return members

    try:
        plain = to_json(text)
        if not plain.strip():
            return None
        return json.loads(plain, parse_float=_scalar, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        fix = "double each backslash" if "escape" in error.msg else "check its quotes and commas"
        raise ValueError(
            f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}); {fix}"
        ) from None


def _parse_toml(text: str) -> object:
    import tomllib

    try:
        return tomllib.loads(text, parse_float=_scalar)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"it is not valid TOML: {error}") from None


def _parse_yaml(text: str) -> object:
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import YAMLError

    if len(text) > MAX_YAML_CHARACTERS:
        raise ValueError(f"YAML is limited to {MAX_YAML_CHARACTERS >> 20} MB; use JSON")

    class Constructor(SafeConstructor):
        pass

    for tag in ("int", "float", "bool", "timestamp", "value"):
        Constructor.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: _scalar(node.value))
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = Constructor
    yaml.max_depth = MAX_NESTING
    try:
        return yaml.load(text)
    except (YAMLError, TypeError, AssertionError) as error:
        raise ValueError(_yaml_fault(error)) from None


def _yaml_fault(error: Exception) -> str:
    """The library's own message quotes lines and values, which may be secrets."""
    mark = getattr(error, "problem_mark", None)
    problem = getattr(error, "problem", None) or getattr(error, "reason", "it cannot be parsed")
    problem = problem.partition(" with value")[0]
    clues = f"{getattr(error, 'context', '')} {problem}"
    fixes = (fix for clue, fix in _YAML_FIXES.items() if clue in clues)
    fix = "keep one" if "duplicate" in problem else next(fixes, "check its indentation and quotes")
    return f"{f'line {mark.line + 1}' if mark else 'it'} is not valid YAML ({problem}); {fix}"


def _check_size(document: object) -> None:
    """Count values as they will be visited, since a few YAML aliases can stand for billions."""
    level, total = [document], 0
    for _ in range(MAX_NESTING):
        containers = [node for node in level if isinstance(node, dict | list)]
        total += sum(map(len, containers))
        if total > MAX_VALUES:
            raise ValueError(f"it holds more than {MAX_VALUES:,} values")
        level = [
            v for node in containers for v in (node.values() if isinstance(node, dict) else node)
        ]
        if not level:
            return
    raise RecursionError
