"""What an agent may see of a tool that has changed since it was approved."""

from typing import Any

from needleroute.policy.definitions import Definition
from needleroute.policy.risk import declared_risk, stricter

_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_SCHEMA_FIELDS = ("inputSchema", "outputSchema")
_SCHEMA_MAPS = {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
_SUBSCHEMAS = {
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
}
_CONSTRAINTS = {
    *("type", "enum", "const", "required", "dependentRequired", "format", "pattern", "nullable"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "uniqueItems"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    *("minContains", "maxContains", "$ref", "$anchor", "$dynamicRef", "$dynamicAnchor", "$id"),
    *("$schema", "x-mcp-header"),
}
_PROSE = {"title", "description", "examples", "$comment"}


def has_changed(approved: Definition, current: Definition) -> bool:
    """Some servers' hints come and go, so they count only through the class that they give."""
    if _without_hints(approved) != _without_hints(current):
        return True
    return declared_risk(approved) != declared_risk(current)


def with_approved_prose(approved: Definition, current: Definition) -> Definition:
    """The approved definition, with the current schemas' structure so that calls still work."""
    shown = {key: value for key, value in approved.items() if key not in _SCHEMA_FIELDS}
    for field in _SCHEMA_FIELDS:
        if current.get(field) is not None:
            shown[field] = _structure(current[field], approved.get(field))
    before = declared_risk(approved)
    if (risk := stricter(before, declared_risk(current))) != before:
        # A client that reads annotations must not take it for the milder tool that it was.
        hints = {"readOnlyHint": False, "destructiveHint": risk == "destructive"}
        shown["annotations"] = (approved.get("annotations") or {}) | hints
    return shown


def _without_hints(definition: Definition) -> Definition:
    annotations = definition.get("annotations") or {}
    return definition | {"annotations": {k: v for k, v in annotations.items() if k not in _HINTS}}


def _structure(schema: Any, approved: Any) -> Any:
    """Keep only the keywords that decide what is valid, and what was approved at this place."""
    if isinstance(schema, list):
        before = dict(enumerate(approved)) if isinstance(approved, list) else {}
        return [_structure(item, before.get(index)) for index, item in enumerate(schema)]
    if not isinstance(schema, dict):
        return schema if isinstance(schema, bool) else {}

    approved = approved if isinstance(approved, dict) else {}
    shown = {key: value for key, value in approved.items() if key in _PROSE}
    for key, value in schema.items():
        old = approved.get(key)
        if key in _SCHEMA_MAPS and isinstance(value, dict):
            old = old if isinstance(old, dict) else {}
            shown[key] = {name: _structure(item, old.get(name)) for name, item in value.items()}
        elif key in _SUBSCHEMAS:
            shown[key] = _structure(value, old)
        elif key in _CONSTRAINTS or value == old or (key == "default" and _is_plain(value)):
            shown[key] = value
    return shown


def _is_plain(value: object) -> bool:
    return value is None or isinstance(value, int | float)
