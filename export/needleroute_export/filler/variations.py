"""Varies labelled requests by program, so that the filler learns the wording and not the values."""

import dataclasses
import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any

from needleroute_export.filler.labels import spans_of, values_for
from needleroute_runtime.filler.reading import read
from needleroute_runtime.filler.slots import Slot, slots_of
from needleroute_runtime.literals import split_words
from needleroute_runtime.marking import LabelledCall

_OPENINGS = [
    *("Please help. ", "Quick question: ", "Hi! ", "I'm in a bit of a hurry. ", "One more thing: "),
    *("My manager asked about this yesterday. ", "I am putting together a report. ", "OK, next: "),
    *("We had 2 meetings about it already. ", "This is for a project I have been working on. "),
]
_CLOSINGS = [
    *(" Thanks!", " Can you help me with that?", " I need it soon.", " Thank you in advance."),
    *(" Could you take care of it?", " Let me know what you find.", " Is that possible?"),
]


class ValuePool:
    """The texts that have filled slots, by the slot's name."""

    def __init__(self, calls: Iterable[LabelledCall]) -> None:
        self._texts: dict[str, list[str]] = defaultdict(list)
        for call in calls:
            for slot in slots_of(call.tool.input_schema) or ():
                value = values_for(slot, call.acceptable)[0]
                for text in value if isinstance(value, list) else [value]:
                    is_copied = isinstance(text, str) and text and text in call.request
                    if is_copied and (slot.item or slot).kind == "text":
                        for key in _keys(slot):
                            self._texts[key].append(text)

    def like(self, slot: Slot) -> list[str]:
        return next((self._texts[key] for key in _keys(slot) if len(self._texts[key]) > 2), [])


def vary(call: LabelledCall, pool: ValuePool, random: Random) -> LabelledCall:
    """Return the call with other values, and at times with one missing or with small talk."""
    for slot in slots_of(call.tool.input_schema) or ():
        if len(slot.path) == 1 and slot.item is None and random.random() < 0.8:
            call = _with_other_value(call, slot, pool, random)
    request = call.request
    if random.random() < 0.25:
        request = request.rstrip(".?") if request[-1] in ".?" else f"{request}."
    if random.random() < 0.15:
        request = request[0].swapcase() + request[1:] if _starts_plainly(call) else request
    if random.random() < 0.12:
        request = random.choice(_OPENINGS) + request
    if random.random() < 0.12 and request[-1] in ".?":
        request += random.choice(_CLOSINGS)
    return dataclasses.replace(call, request=request)


def scrambled(text: str, random: Random) -> str:
    """Return the text with other digits, and with other letters where they mix with digits."""

    def scramble(match: re.Match[str]) -> str:
        alphabets = (string.digits[1:], string.ascii_lowercase, string.ascii_uppercase)
        is_code = len(re.findall(r"\d+", match[0])) > 1
        return "".join(
            random.choice(next((each for each in alphabets if character in each), character))
            if is_code or character.isdigit()
            else character
            for character in match[0]
        )

    return re.sub(r"\b(?!(?:19|20)\d\d\b)\w*\d\w*", scramble, text)


def _with_other_value(
    call: LabelledCall, slot: Slot, pool: ValuePool, random: Random
) -> LabelledCall:
    words = split_words(call.request)
    spans = list(spans_of(values_for(slot, call.acceptable)[0], slot, call.request, words))
    if len(spans) != 1:
        return call
    start, end = words[spans[0][0]].start, words[spans[0][1]].end
    before, old, after = call.request[:start], call.request[start:end], call.request[end:]
    others = {key: values for key, values in call.acceptable.items() if key != slot.path[0]}
    if not slot.is_numeric and random.random() < 0.06 and (vague := _vague(before, slot, random)):
        return LabelledCall(before + vague + after, call.tool, others)
    similar = [] if slot.is_numeric else _of_like_form(old, pool.like(slot), random)
    new = scrambled(next(iter(similar), old), random)
    if not slot.is_numeric and before.endswith(" ") and random.random() < 0.12:
        quote = random.choice("'\"")
        before, after = before + quote, quote + after
    request = before + new + after
    words = split_words(request)
    inside = [n for n, word in enumerate(words) if 0 <= word.start - len(before) < len(new)]
    value = read(slot, request, words, inside[0], inside[-1]) if inside else None
    if value is None:
        return call
    return LabelledCall(request, call.tool, {**others, slot.path[0]: [value]})


def _vague(before: str, slot: Slot, random: Random) -> str | None:
    """Return words that refer to the value without giving it, where they read well."""
    if not re.search(r"\b(for|of|in|to|from|on|at|with|about) $", before):
        return None
    noun = re.sub(r" (id|name|path|url)$", "", slot.name)
    determiner = random.choice(["this", "that", "my", "our", "a given", "the same", "a specific"])
    return random.choice([f"{determiner} {noun}"] * 4 + ["it", "that one"])


def _of_like_form(old: str, texts: Sequence[str], random: Random) -> Iterator[str]:
    def form(text: str) -> tuple[Any, ...]:
        return text.islower(), any(map(str.isdigit, text)), "/" in text, text.count(" ") > 2

    return (text for text in random.sample(texts, min(len(texts), 6)) if form(text) == form(old))


def _starts_plainly(call: LabelledCall) -> bool:
    return call.request.split()[0].strip(",:") not in str(call.acceptable)


def _keys(slot: Slot) -> list[str]:
    return [slot.name, f"* {slot.name.rpartition(' ')[2].rstrip('s')}"]
