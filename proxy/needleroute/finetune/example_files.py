"""Reads a user's examples from JSONL or CSV."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from needleroute_runtime.datasets import Example
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.tools import ToolSpec

MAX_FILE_BYTES = 200_000_000
REQUEST_KEYS = ("request", "query")
TOOL_KEYS = ("tool", "gold")
_HEADER_WITHIN_ROWS = 20

Rows = Iterator[tuple[int, Mapping[str, Any]]]


class ExampleError(NeedleRouteError):
    exit_code = 2


def read_example_file(path: Path, tools: Sequence[ToolSpec]) -> list[Example]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ExampleError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ExampleError(f"{path} is not UTF-8 ({error.reason}); save it as UTF-8") from error
    names = _ToolNames(tools)
    examples = []
    is_jsonl = path.suffix.lower() == ".jsonl" or text.lstrip().startswith(("{", "["))
    try:
        for line, row in _jsonl_rows(text) if is_jsonl else _csv_rows(text):
            try:
                examples.append(_example({_key(key): value for key, value in row.items()}, names))
            except ValueError as error:
                raise ValueError(f"line {line}: {error}") from error
    except (ValueError, csv.Error) as error:
        raise ExampleError(f"{path}: {error}") from error
    return examples


def _jsonl_rows(text: str) -> Rows:
    for number, line in enumerate(text.split("\n"), start=1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            if not isinstance(row, dict):
                raise ValueError(f"line {number}: each line must be one whole JSON object")
            yield number, row


def _csv_rows(text: str) -> Rows:
    """Find the header, under any title rows and with any usual separator, and read on from it."""
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        for _, cells in zip(range(_HEADER_WITHIN_ROWS), reader, strict=False):
            header = [_key(cell) for cell in cells]
            if set(header) & set(REQUEST_KEYS) and set(header) & set(TOOL_KEYS):
                for row in reader:
                    if any(cell.strip() for cell in row[len(header) :]):
                        raise ValueError(
                            f"line {reader.line_num}: there are more cells than columns;"
                            f" put quotes around text that contains {separator!r}"
                        )
                    if any(map(str.strip, row)) and [_key(cell) for cell in row] != header:
                        yield reader.line_num, dict(zip(header, row, strict=False))
                return
    raise ValueError("no header row names both a `request` and a `tool` column")


def _key(name: str) -> str:
    return name.strip().casefold()


def _example(row: Mapping[str, Any], names: "_ToolNames") -> Example:
    request, tools = (
        next((row[key] for key in keys if key in row), None) for keys in (REQUEST_KEYS, TOOL_KEYS)
    )
    if not isinstance(request, str) or not request.strip():
        raise ValueError("`request` is missing or empty")
    tools = [tools] if isinstance(tools, str) and tools.strip() else tools
    if not isinstance(tools, list):
        raise ValueError("`tool` is missing or empty")
    gold = tuple(names.resolve(str(tool).strip()) for tool in tools)
    return Example(" ".join(request.split()), gold, arguments=_arguments(row))


def _arguments(row: Mapping[str, Any]) -> Mapping[str, Any] | None:
    """Return each parameter's acceptable values. Rows with `gold` list them so already."""
    arguments = row.get("arguments")
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments) if arguments.strip() else None
        except ValueError as error:
            raise ValueError(f"`arguments` is not JSON: {error}") from error
    if arguments is None:
        return None
    if not isinstance(arguments, dict):
        raise ValueError("`arguments` must be a JSON object")
    return arguments if "gold" in row else {name: [value] for name, value in arguments.items()}


class _ToolNames:
    def __init__(self, tools: Sequence[ToolSpec]) -> None:
        self._ids = {tool.id for tool in tools}
        self._by_alias = defaultdict(set)
        for tool in tools:
            for alias in (tool.id, tool.name, f"{tool.server}/{tool.name}"):
                self._by_alias[alias.casefold()].add(tool.id)

    def resolve(self, name: str) -> str:
        matches = [name] if name in self._ids else sorted(self._by_alias.get(name.casefold(), ()))
        if not matches:
            raise ValueError(f"no tool is called {name!r}; `needleroute tools` lists them")
        if len(matches) > 1:
            raise ValueError(f"{name!r} could be {' or '.join(matches[:5])}; use the id")
        return matches[0]
