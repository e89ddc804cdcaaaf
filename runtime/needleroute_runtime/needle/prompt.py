"""Writes requests and tools in the form that Needle was trained on."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from needleroute_runtime.needle.tokenizer import END, TOOL_CALL, TOOLS, NeedleTokenizer
from needleroute_runtime.schema import Parameter, choices_of, parameters, type_of
from needleroute_runtime.tools import ToolSpec

MAX_SOURCE_TOKENS = 1024
MAX_RETRIEVAL_TOKENS = 256
MAX_CANDIDATES = 10
MAX_DESCRIPTION_CHARS = 200
MAX_CHARS_PER_TOKEN = 16

_WORD_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    keys: dict[str, list[str]]
    """The argument names under each tool name in the prompt, in the candidates' order."""
    likely: list[int]
    """Stretches that the answer probably repeats: an outline of each call, and the request."""


def snake_case(name: str) -> str:
    return "_".join(re.findall("[A-Za-z0-9]+", _WORD_BOUNDARY.sub("_", name))).lower()


def serialise(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def flat_tool(tool: ToolSpec, name: str) -> dict[str, Any]:
    """Convert a tool's JSON Schema to Needle's flat map of arguments."""
    return {
        "name": name,
        "description": tool.description[:MAX_DESCRIPTION_CHARS],
        "parameters": {each.name: _flat_parameter(each) for each in parameters(tool.input_schema)},
    }


def source_ids(
    tokenizer: NeedleTokenizer,
    request: str,
    tools: Sequence[Mapping[str, Any]],
    limit: int = MAX_SOURCE_TOKENS,
) -> list[int]:
    """Cut to `limit` as Needle's training did. `fit_prompt` never uses a source that was cut."""
    query = tokenizer.encode(request)[: limit - 2]
    return [*query, TOOLS, *tokenizer.encode(serialise(tools))][:limit]


def answer_ids(
    tokenizer: NeedleTokenizer, name: str, arguments: Mapping[str, Any] | None
) -> list[int]:
    """Return what Needle should write for this call, or for no call if `arguments` is None."""
    calls = [] if arguments is None else [{"name": name, "arguments": arguments}]
    return [TOOL_CALL, *tokenizer.encode(serialise(calls)), END]


def retrieval_ids(tokenizer: NeedleTokenizer, subject: str | ToolSpec) -> list[int]:
    """Return what the contrastive head reads for a request or a tool."""
    text = subject if isinstance(subject, str) else serialise(flat_tool(subject, subject.name))
    cut = text[: MAX_RETRIEVAL_TOKENS * MAX_CHARS_PER_TOKEN]
    return tokenizer.encode(cut)[:MAX_RETRIEVAL_TOKENS]


def fit_prompt(
    tokenizer: NeedleTokenizer,
    request: str,
    candidates: Sequence[ToolSpec],
    limit: int = MAX_SOURCE_TOKENS,
) -> Prompt | None:
    """Offer the leading candidates that fit whole. Return None if not even the first does."""
    if len(request) > limit * MAX_CHARS_PER_TOKEN:
        return None
    prompt = None
    tools: dict[str, dict[str, Any]] = {}
    outlines: list[int] = []
    for candidate in candidates[:MAX_CANDIDATES]:
        name = snake_case(candidate.name) or "tool"
        while name in tools:
            name += f"_{len(tools) + 1}"
        tools[name] = flat_tool(candidate, name)
        ids = source_ids(tokenizer, request, list(tools.values()), limit + 1)
        if len(ids) > limit:
            break
        keys = {name: list(tool["parameters"]) for name, tool in tools.items()}
        outlines += [END, *answer_ids(tokenizer, name, _placeholders(tools[name]))]
        prompt = Prompt(ids, keys, outlines + ids[: ids.index(TOOLS)])
    return prompt


def _placeholders(tool: Mapping[str, Any]) -> dict[str, Any]:
    kinds = {name: parameter["type"] for name, parameter in tool["parameters"].items()}
    return {name: "x" if kind == "string" else 0 for name, kind in kinds.items()}


def _flat_parameter(parameter: Parameter) -> dict[str, Any]:
    description = parameter.description[:MAX_DESCRIPTION_CHARS]
    if choices := choices_of(parameter.schema):  # The flat form has no other place for them.
        description = f"{description} One of: {', '.join(map(str, choices))}.".lstrip()
    kind = type_of(parameter.schema)
    return {
        "type": "number" if kind == "integer" else kind,
        "description": description,
        "required": parameter.required,
    }
