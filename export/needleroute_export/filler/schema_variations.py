"""Varies a labelled call's schema, which gives natural wording for every kind of parameter."""

import dataclasses
from collections.abc import Callable, Sequence
from copy import deepcopy
from random import Random
from typing import Any

from needleroute_export.filler.variations import ValuePool
from needleroute_runtime.filler.cues import stems
from needleroute_runtime.filler.slots import Slot, slots_of
from needleroute_runtime.marking import LabelledCall
from needleroute_runtime.tools import ToolSpec

_STYLES: list[Callable[[str], str]] = [
    str,
    str.lower,
    str.title,
    lambda text: text.lower().replace(" ", "_"),
]


def vary_schema(
    call: LabelledCall, pool: ValuePool, donors: Sequence[ToolSpec], random: Random
) -> LabelledCall:
    """Turn texts into choices, make required values optional, and add or reorder parameters."""
    schema, acceptable = deepcopy(dict(call.tool.input_schema)), dict(call.acceptable)
    properties, required = schema.get("properties"), schema.get("required", [])
    if not isinstance(properties, dict):
        return call
    slots = [slot for slot in slots_of(schema) or () if len(slot.path) == 1]
    for slot in slots:
        name = slot.path[0]
        if random.random() < 0.25 and (choices := _as_choices(slot, call, pool, random)):
            if name in acceptable:
                acceptable[name] = choices[:1]
            description = slot.description.partition(" (e.g")[0]
            enum = random.sample(choices, len(choices))
            properties[name] = {"type": "string", "description": description, "enum": enum}
        if name in required and random.random() < 0.15:
            required.remove(name)
    if random.random() < 0.25:
        properties |= _unmentioned(random.choice(donors), call, slots)
    if random.random() < 0.3:
        schema["properties"] = dict(random.sample(list(properties.items()), len(properties)))
    return LabelledCall(
        call.request, dataclasses.replace(call.tool, input_schema=schema), acceptable
    )


def _as_choices(slot: Slot, call: LabelledCall, pool: ValuePool, random: Random) -> list[str]:
    """Return the slot's value, if it has one, and then others like it."""

    def is_label(text: Any) -> bool:
        return isinstance(text, str) and text.replace(" ", "").isalpha() and text.count(" ") < 3

    own = list(call.acceptable.get(slot.path[0], ()))[:1]
    if slot.kind != "text" or not all(map(is_label, own)):
        return []
    similar = pool.like(slot)
    rivals = [*slot.examples, *random.sample(similar, min(len(similar), 3))]
    rivals = [each for each in rivals if is_label(each) and not stems(each) <= stems(call.request)]
    choices = list(dict.fromkeys(map(random.choice(_STYLES), [*own, *rivals])))
    return choices[: random.randint(2, 5)] if len(choices) > 1 else []


def _unmentioned(donor: ToolSpec, call: LabelledCall, own: Sequence[Slot]) -> dict[str, Any]:
    """Return one of another tool's parameters that nothing in this call touches."""
    taken = stems(" ".join([call.request, *(slot.name for slot in own)]))
    for slot in slots_of(donor.input_schema) or ():
        if not slot.required and not stems(f"{slot.name} {slot.choices}") & taken:
            return {slot.path[-1]: dict(slot.schema)}
    return {}
