"""The texts that stand for a tool or a request when it is embedded or indexed."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any, NamedTuple

from needleroute_runtime.terms import clean, spell_out
from needleroute_runtime.tools import ToolSpec

MAX_NAME_CHARS = 200
MAX_SUMMARY_CHARS = 400
MAX_PARAMETERS = 40
MAX_PARAMETER_CHARS = 80
MAX_CHOICES = 12
HEAD_CHARS = 300
TAIL_CHARS = 250
# A sample value says nothing about the tool, yet would attract every request that has that value.
_SAMPLE_VALUES = re.compile(r"\(?\b(?:e\.g\b|for example\b|examples?:).*", re.IGNORECASE)
# Each token costs encoder time, and these say nothing about which tool is wanted.
_PADDING_WORDS = frozenset({"", "a", "an", "the", "please"})
_PADDING_MARKS = ",.?!'\""


class Views(NamedTuple):
    """The server's name is in none of these: it is often arbitrary, which misleads an encoder."""

    name: str
    summary: str
    """The name and description."""
    whole: str
    """The name, description and parameters."""


def views(tool: ToolSpec) -> Views:
    name = spell_out(clean(tool.name, MAX_NAME_CHARS))
    summary = f"{name}: {clean(tool.description, MAX_SUMMARY_CHARS)}".removesuffix(": ")
    return Views(name, summary, f"{summary} {parameter_text(tool, MAX_PARAMETER_CHARS)}".rstrip())


def request_view(request: str) -> str:
    """Keep the words that matter, from the two ends of a long request, where people say them."""
    if len(request) > HEAD_CHARS + TAIL_CHARS:
        request = f"{request[:HEAD_CHARS]} {request[-TAIL_CHARS:]}"
    request = clean(request, len(request))
    words = (word.strip(_PADDING_MARKS) for word in request.split())
    return " ".join([word for word in words if word.lower() not in _PADDING_WORDS]) or request


def parameter_text(tool: ToolSpec, limit: int) -> str:
    """Describe the top-level parameters, each in about `limit` characters."""
    properties = tool.input_schema.get("properties")
    if not isinstance(properties, Mapping):
        return ""
    return "; ".join(
        _describe(str(name), schema if isinstance(schema, Mapping) else {}, limit)
        for name, schema in islice(properties.items(), MAX_PARAMETERS)
    )


def _describe(name: str, schema: Mapping[str, Any], limit: int) -> str:
    parts = [spell_out(clean(name, MAX_NAME_CHARS))]
    if isinstance(description := schema.get("description"), str):
        parts.append(_SAMPLE_VALUES.sub("", clean(description, limit)).rstrip(" ,"))
    if isinstance(choices := schema.get("enum"), list):
        named = (choice for choice in choices[:MAX_CHOICES] if isinstance(choice, str))
        parts.append(clean(" ".join(named), limit))
    return " ".join(parts)
