"""Catalogues with labelled requests, for scoring and training."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import needleroute_models
from needleroute_runtime.errors import NeedleRouteError
from needleroute_runtime.tools import ToolSpec

Row = TypeVar("Row")
SAMPLE = Path(needleroute_models.__file__).parent / "sample"
"""A small model-written, model-labelled set that ships with the package and is never trained on."""


@dataclass(frozen=True)
class Example:
    request: str
    gold: tuple[str, ...]
    """The ids of the tools that are right. Empty if no tool fits."""
    candidates: tuple[str, ...] = ()
    """If set, an empty `gold` is known to hold only against these tools."""
    arguments: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Dataset:
    name: str
    tools: list[ToolSpec]
    examples: list[Example]


def load_datasets(folder: Path) -> list[Dataset]:
    """Read the set in `folder`, or else the sets in its subfolders."""
    catalogues = list(folder.glob("tools.jsonl")) or sorted(folder.glob("*/tools.jsonl"))
    if not catalogues:
        raise NeedleRouteError(f"neither {folder} nor its subfolders hold a tools.jsonl")
    return [load_dataset(path.parent) for path in catalogues]


def load_dataset(folder: Path) -> Dataset:
    """Read `tools.jsonl` and, if it is there, `queries.jsonl`."""
    tools = read_tools(folder / "tools.jsonl")
    queries = folder / "queries.jsonl"
    examples = read_examples(queries) if queries.exists() else []
    named = {name for example in examples for name in (*example.gold, *example.candidates)}
    if unknown := named - {tool.id for tool in tools}:
        raise NeedleRouteError(f"{queries} names {min(unknown)!r}, which is not in tools.jsonl")
    return Dataset(folder.resolve().name, tools, examples)


def read_tools(path: Path) -> list[ToolSpec]:
    return read_jsonl(path, _tool)


def read_examples(path: Path) -> list[Example]:
    return read_jsonl(path, _example)


def read_jsonl(path: Path, convert: Callable[[dict[str, Any]], Row]) -> list[Row]:
    rows = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        try:
            if line.strip():
                rows.append(convert(json.loads(line)))
        except KeyError as error:
            raise NeedleRouteError(f"{path}, line {number}: the key {error} is missing") from error
        except (ValueError, TypeError, AttributeError) as error:
            raise NeedleRouteError(f"{path}, line {number}: {error}") from error
    return rows


def _tool(row: dict[str, Any]) -> ToolSpec:
    return ToolSpec(
        id=str(row["id"]),
        server=str(row.get("server") or ""),
        name=str(row["name"]),
        description=str(row.get("description") or ""),
        input_schema=dict(row.get("inputSchema") or {}),
    )


def _example(row: dict[str, Any]) -> Example:
    gold = [row["gold"]] if isinstance(row["gold"], str) else row["gold"]
    candidates = row.get("candidates") or ()
    return Example(
        str(row["query"]), tuple(map(str, gold)), tuple(map(str, candidates)), row.get("arguments")
    )
