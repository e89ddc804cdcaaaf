"""Reads the parameters out of a JSON Schema, as real servers write them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

Schema = Mapping[str, Any]

MAX_INDIRECTIONS = 8


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    schema: Schema
    required: bool

    @property
    def description(self) -> str:
        description = self.schema.get("description")
        return description if isinstance(description, str) else ""


def parameters(schema: Schema, root: Schema | None = None) -> Iterator[Parameter]:
    """Yield the properties of an object. `root` is what `$ref` refers to, by default `schema`."""
    root = schema if root is None else root
    schema = simplified(schema, root)
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, Mapping):
        for name, child in properties.items():
            is_required = isinstance(required, list) and name in required
            yield Parameter(name, simplified(child, root), is_required)


def simplified(schema: Any, root: Schema) -> Schema:
    """Follow local references, and take the first alternative of a union that is not null."""
    if not isinstance(schema, Mapping):
        return {}
    merged = dict(schema)
    for _ in range(MAX_INDIRECTIONS):
        if "$ref" in merged:
            inner = _follow(merged.pop("$ref"), root)
        elif keyword := next((k for k in ("anyOf", "oneOf", "allOf") if k in merged), None):
            inner = _first_alternative(merged.pop(keyword))
        else:
            break
        merged = {**inner, **merged}
    return merged


def type_of(schema: Schema) -> str:
    """Return the JSON type of a simplified schema. One that names none counts as a string."""
    declared = schema.get("type")
    names = declared if isinstance(declared, list) else [declared]
    implied = "object" if "properties" in schema else "array" if "items" in schema else "string"
    return next((name for name in names if isinstance(name, str) and name != "null"), implied)


def choices_of(schema: Schema) -> list[Any]:
    """Return the values that a simplified schema lists, if it lists any."""
    listed = [schema["const"]] if "const" in schema else schema.get("enum")
    return [value for value in listed if value is not None] if isinstance(listed, list) else []


def _follow(reference: Any, root: Schema) -> Schema:
    if not isinstance(reference, str) or not reference.startswith("#"):
        return {}
    target: Any = root
    for step in reference.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, Mapping) else None
    return target if isinstance(target, Mapping) else {}


def _first_alternative(alternatives: Any) -> Schema:
    if not isinstance(alternatives, list):
        return {}
    usable = [
        alternative
        for alternative in alternatives
        if isinstance(alternative, Mapping)
        and alternative.get("type") != "null"
        and alternative.get("not") != {}  # How zod spells "may be left out".
    ]
    if usable and all("const" in alternative for alternative in usable):
        return {"type": usable[0].get("type"), "enum": [each["const"] for each in usable]}
    return usable[0] if usable else {}
