"""Checks one tool definition, so that a malformed tool costs that tool only."""

import json
from typing import Any

import orjson

from needleroute_runtime.errors import NeedleRouteError

MAX_NAME_LENGTH = 1024
MAX_NESTING = 128
_OPTIONAL_FIELDS = {"title": str, "description": str, "annotations": dict, "outputSchema": dict}
_TYPE_NAMES = {str: "text", dict: "an object"}

Definition = dict[str, Any]


class DefinitionError(NeedleRouteError):
    """A tool's definition cannot be used."""


def check_definition(raw: object) -> tuple[Definition, bytes]:
    """Return the definition, mended where its meaning is plain, and its canonical JSON."""
    if not isinstance(raw, dict):
        raise DefinitionError("a tool is not an object")
    name = raw.get("name")
    if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME_LENGTH:
        raise DefinitionError(f"a tool has no name of 1 to {MAX_NAME_LENGTH} characters")
    for field, kind in _OPTIONAL_FIELDS.items():
        if raw.get(field) is not None and not isinstance(raw[field], kind):
            raise DefinitionError(f"the {field} of {name!r} is not {_TYPE_NAMES[kind]}")

    schema = raw.get("inputSchema")
    if schema is None or (isinstance(schema, dict) and "type" not in schema):
        raw = {**raw, "inputSchema": {"type": "object", **(schema or {})}}
    elif not isinstance(schema, dict) or schema["type"] != "object":
        raise DefinitionError(f"the inputSchema of {name!r} does not describe an object")
    return _with_canonical_form(raw)


def _with_canonical_form(definition: Definition) -> tuple[Definition, bytes]:
    try:
        canonical = orjson.dumps(definition, option=orjson.OPT_SORT_KEYS)
    except TypeError:  # A huge integer, a lone surrogate or deep nesting.
        _check_nesting(definition)
        try:
            text = json.dumps(definition, ensure_ascii=False).encode(errors="replace")
        except (TypeError, ValueError) as error:
            raise DefinitionError(f"{definition['name']!r} is not JSON: {error}") from error
        definition = json.loads(text)
        return definition, json.dumps(definition, sort_keys=True).encode()
    if canonical.count(b"{") + canonical.count(b"[") > MAX_NESTING:
        _check_nesting(definition)
    return definition, canonical


def _check_nesting(definition: Definition) -> None:
    level: list[Any] = [definition]
    for _ in range(MAX_NESTING):
        children = (
            child for node in level for child in (node.values() if isinstance(node, dict) else node)
        )
        level = list({id(c): c for c in children if isinstance(c, dict | list)}.values())
        if not level:
            return
    raise DefinitionError(f"{definition['name']!r} is nested more than {MAX_NESTING} deep")
