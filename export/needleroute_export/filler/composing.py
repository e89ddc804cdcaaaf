"""Composes requests from a tool's own schema, for the many tools that nobody wrote one for."""

import dataclasses
import re
from copy import deepcopy
from random import Random
from typing import Any

from needleroute_export.filler.variations import ValuePool, scrambled
from needleroute_runtime.filler.model import place
from needleroute_runtime.filler.reading import read
from needleroute_runtime.filler.slots import Slot, slots_of
from needleroute_runtime.literals import split_words
from needleroute_runtime.marking import LabelledCall
from needleroute_runtime.terms import spell_out
from needleroute_runtime.tools import ToolSpec

MAX_SLOTS = 8
MISSING_SHARE = 0.04

_LEADS = ["", "", "", "Please ", "Can you ", "Could you ", "I want to ", "I need to ", "Help me "]
_FIRST_LINKS = [" with ", " with ", " given ", " using ", " for ", ", with ", " that has ", ": "]
_PHRASES = ["{name} {value}", "a {name} of {value}", "the {name} {value}", "{name} of {value}"]
_RARE_PHRASES = [
    "{value} as the {name}",
    "{name}={value}",
    "{name} set to {value}",
    "{name}: {value}",
]
_SENTENCES = ["the {name} is {value}", "the {name} should be {value}", "my {name} is {value}"]
_SWITCHES = {
    True: [
        "{name}",
        "{name} enabled",
        "{name} turned on",
        "{name} set to true",
        "the {name} included",
        "{name} too",
    ],
    False: [
        "no {name}",
        "{name} disabled",
        "{name} turned off",
        "{name} set to false",
        "the {name} left out",
    ],
}
_ASIDES = {
    True: [
        "including {name}",
        "with the {name}",
        "and turn on {name}",
        "and I do want {name}",
        "and enable {name}",
    ],
    False: [
        "without {name}",
        "but don't include the {name}",
        "but not the {name}",
        "and turn off {name}",
        "no need for {name}",
    ],
}
_PLACES = re.compile(r"\b(city|location|country|region|state|area|year|language|currency|units?)$")
_UNIT = re.compile(r"\bin ((?:square |cubic )?[a-zA-Z/]+(?: per [a-z]+)?)(?:[.,)]|$)")
_COUNTED = re.compile(r"(?:number|num|count|amount) (?:of )?([a-z]+s)\b")
_SPELLED = ["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "twelve"]


def compose(tool: ToolSpec, pool: ValuePool, random: Random) -> LabelledCall | None:
    """Return None if a required value is of a kind that cannot be made up."""
    slots = slots_of(tool.input_schema)
    if not slots or len(slots) > MAX_SLOTS:
        return None
    mentions: list[tuple[Slot, str]] = []
    arguments: dict[str, Any] = {}
    for slot in slots:
        if random.random() < (MISSING_SHARE if slot.required else 0.55):
            continue
        text, value = _make_up(slot, pool, random)
        if value is None and slot.required:
            return None
        if value is not None:
            mentions.append((slot, text))
            place(arguments, slot.path, value)
    if random.random() < 0.35:
        random.shuffle(mentions)
    request = _sentence(tool, mentions, random)
    if random.random() < 0.7:  # Or the filler would learn that values are among the examples.
        tool = _without_examples(tool, [text.strip("'\"") for _, text in mentions])
    return LabelledCall(request, tool, {key: [value] for key, value in arguments.items()})


def _make_up(slot: Slot, pool: ValuePool, random: Random) -> tuple[str, Any]:
    """Return a value as a request would put it, and as the tool needs it."""
    if slot.kind == "choice":
        choice = random.choice(slot.choices)
        return (spell_out(choice) if isinstance(choice, str) else str(choice)), choice
    if slot.item is not None:
        items = [_make_up(slot.item, pool, random)[0] for _ in range(random.randint(1, 4))]
        text = _listed(list(dict.fromkeys(items)), random)
        text = f"[{', '.join(items)}]" if random.random() < 0.25 else text
    elif slot.is_numeric:
        text = _number(slot, random)
    elif slot.kind == "text" and (texts := _texts(slot, pool, random)):
        text = scrambled(random.choice(texts), random)
    else:
        return "", None
    words = split_words(text)
    value = read(slot, text, words, 0, len(words) - 1) if words else None
    if slot.kind == "text" and random.random() < (0.5 if text.count(" ") > 2 else 0.15):
        text = random.choice(["'{}'", '"{}"']).format(text)
    return text, value


def _texts(slot: Slot, pool: ValuePool, random: Random) -> list[str]:
    examples = [each for each in slot.examples if each.count(" ") < 4]
    return examples if examples and random.random() < 0.8 else pool.like(slot)


def _number(slot: Slot, random: Random) -> str:
    if re.search(r"\byear$", slot.name):
        return str(random.randint(1950, 2030))
    if re.search(r"latitude|longitude|\bl(at|on|ng)\b", slot.name):
        return f"{random.uniform(-90, 90):.4f}"
    whole = random.choice(
        [random.randint(1, 12), random.randint(10, 120), 50 * random.randint(2, 99)]
    )
    if slot.kind == "number" and random.random() < 0.4:
        return f"{random.uniform(0, whole):.{random.randint(1, 2)}f}"
    if re.search(r"price|amount|cost|budget|income|salary|revenue|principal|invest", slot.name):
        return random.choice(["${:,}", "${}", "{} dollars", "{}"]).format(whole * 10)
    if re.search(r"percent", slot.wording):
        return f"{whole % 100}%"
    return random.choice(_SPELLED) if random.random() < 0.05 else str(whole)


def _sentence(tool: ToolSpec, mentions: list[tuple[Slot, str]], random: Random) -> str:
    intent = re.split(r"\. |\n|\.$| \(|:", tool.description.strip())[0]
    intent = re.split(r" (?:based on|given|using|by|with|(?:for|of|in) an? (?:spec|giv))", intent)[
        0
    ]
    if not 1 < len(intent.split()) < 14 or random.random() < 0.2:
        intent = spell_out(tool.name)
    intent = re.sub(r"^(\w+[^sie])s\b", r"\1", intent[:1].lower() + intent[1:])
    ask = random.choice(_LEADS) + intent
    ask = ask[:1].upper() + ask[1:]
    places = [m for m in mentions if _PLACES.search(m[0].name) and random.random() < 0.7]
    where = "".join(f" in {text}" for _, text in places)
    switches = [m for m in mentions if m[0].choices == (True, False) and random.random() < 0.65]
    asides = [random.choice(_ASIDES[on == "True"]).format(name=_topic(s)) for s, on in switches]
    rest = [mention for mention in mentions if mention not in places + switches]
    cut = random.choice([len(rest), len(rest), random.randint(0, len(rest))])
    phrases = _listed([_phrase(*mention, random) for mention in rest[:cut]], random)
    ask += (random.choice(_FIRST_LINKS) + phrases if phrases else "") + where
    ask += "".join(f", {aside}" for aside in asides)
    ask += "?" if ask.startswith(("Can", "Could")) else "."
    facts = [
        random.choice(_SENTENCES).format(name=_name(slot, random), value=text)
        for slot, text in rest[cut:]
    ]
    if not (told := _listed(facts, random)):
        return ask.rstrip(random.choice([".", "", ""]))
    told = f"{told[0].upper()}{told[1:]}."
    return f"{told} {ask}" if random.random() < 0.3 else f"{ask} {told}"


def _phrase(slot: Slot, text: str, random: Random) -> str:
    name = _name(slot, random)
    if slot.choices == (True, False):
        return random.choice(_SWITCHES[text == "True"]).format(name=_topic(slot))
    if slot.is_numeric and (counted := _COUNTED.search(slot.wording)) and random.random() < 0.7:
        return f"{text} {counted[1]}"
    if slot.is_numeric and (unit := _UNIT.search(slot.description)) and text[-1].isdigit():
        text = f"{text} {unit[1]}"
        if random.random() < 0.2:
            return text
    if slot.kind in ("text", "choice") and random.random() < 0.25:
        return random.choice([text, f"the {text} {name}"])
    forms = _RARE_PHRASES if random.random() < 0.15 else _PHRASES
    return random.choice(forms).format(name=name, value=text)


def _topic(switch: Slot) -> str:
    return re.sub(r"^(include|is|has|enable|use|show|with) | enabled$", "", switch.name)


def _name(slot: Slot, random: Random) -> str:
    """Call a slot by its name, or by how its description begins."""
    opening = re.match(
        r"(?:the |an? )?([a-z]+(?: [a-z]+)??)(?: (?:of|for|to|in)\b|\.?$| \()",
        slot.description.lower(),
    )
    is_telling = opening and opening[1] not in ("name", "number", "type", "id", "list", "whether")
    return opening[1] if opening and is_telling and random.random() < 0.4 else slot.name


def _listed(parts: list[str], random: Random) -> str:
    if len(parts) < 2:
        return "".join(parts)
    return ", ".join(parts[:-1]) + random.choice([" and ", " and ", ", and ", ", "]) + parts[-1]


def _without_examples(tool: ToolSpec, used: list[str]) -> ToolSpec:
    schema = deepcopy(dict(tool.input_schema))
    for each in schema.get("properties", {}).values():
        description = each.get("description") if isinstance(each, dict) else None
        if isinstance(description, str) and any(text in description for text in used):
            each["description"] = re.split(r"[ ,(]*(?:e\.g|such as|for example)", description)[0]
    return dataclasses.replace(tool, input_schema=schema)
