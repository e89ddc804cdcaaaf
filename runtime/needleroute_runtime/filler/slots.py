"""Flattens a tool's schema into slots: the places that one value can go."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from needleroute_runtime.schema import (
    Parameter,
    Schema,
    choices_of,
    parameters,
    simplified,
    type_of,
)
from needleroute_runtime.terms import clean, spell_out

Kind = Literal["text", "integer", "number", "choice", "list", "opaque"]
"""An opaque slot, such as a list of objects, can only be left out."""

MAX_SLOTS = 48
MAX_NESTING = 3
MAX_NAME_CHARS = 80
MAX_DESCRIPTION_CHARS = 400

_SCALARS: dict[str, Kind] = {"string": "text", "integer": "integer", "number": "number"}
_QUOTED = re.compile(r"""(?<!\w)(['"`])([^'"`]{1,60})\1(?!\w)""")
_EXAMPLE_LIST = re.compile(
    r"(?:\be\.?g\b\.?|\bsuch as\b|\bfor example\b|\bexamples?:|\blike\b)[,: ]*(.*?)(?:\)|\. |\.?$)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Slot:
    path: tuple[str, ...]
    kind: Kind
    required: bool
    description: str
    schema: Schema
    choices: tuple[Any, ...] = ()
    item: "Slot | None" = None
    """What each element of a list is."""

    @cached_property
    def name(self) -> str:
        return spell_out(clean(" ".join(self.path[-2:]), MAX_NAME_CHARS))

    @cached_property
    def wording(self) -> str:
        return f"{self.name} {self.description}".lower()

    @cached_property
    def examples(self) -> list[str]:
        """The sample values that the description or the schema gives."""
        found = [match[2] for match in _QUOTED.finditer(self.description)]
        if not found and (listed := _EXAMPLE_LIST.search(self.description)):
            found = re.split(r",? or |, (?![A-Z]{2}\b)", listed[1])
        if isinstance(given := self.schema.get("examples"), list):
            found += [each[:60] for each in given[:5] if isinstance(each, str)]
        return [each.strip() for each in found if each.strip(" .") not in ("", "etc")]

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integer", "number")


def slots_of(schema: Schema) -> list[Slot] | None:
    """Return the slots in the schema's order, or None if there are too many."""
    slots = list(islice(_flatten(schema, schema, (), required=True), MAX_SLOTS + 1))
    return slots if len(slots) <= MAX_SLOTS else None


def _flatten(
    schema: Schema, root: Schema, path: tuple[str, ...], *, required: bool
) -> Iterator[Slot]:
    for parameter in parameters(schema, root):
        own_path, is_required = (*path, parameter.name), required and parameter.required
        if len(own_path) < MAX_NESTING and any(parameters(parameter.schema, root)):
            yield from _flatten(parameter.schema, root, own_path, required=is_required)
        else:
            yield _slot(parameter, root, own_path, is_required)


def _slot(parameter: Parameter, root: Schema, path: tuple[str, ...], required: bool) -> Slot:
    description = clean(parameter.description, MAX_DESCRIPTION_CHARS)

    def scalar(schema: Schema) -> Slot:
        kind = type_of(schema)
        choices = (True, False) if kind == "boolean" else tuple(choices_of(schema))
        own_kind = "choice" if choices else _SCALARS.get(kind, "opaque")
        return Slot(path, own_kind, required, description, schema, choices)

    if type_of(parameter.schema) == "array":
        item = scalar(simplified(parameter.schema.get("items"), root))
        if item.kind != "opaque":
            return Slot(path, "list", required, description, parameter.schema, item=item)
    return scalar(parameter.schema)
