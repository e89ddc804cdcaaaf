"""The baseline for argument filling: plain rules, with no model."""

import re

from needleroute_runtime.calls import Proposal
from needleroute_runtime.filler.model import place
from needleroute_runtime.filler.reading import read
from needleroute_runtime.filler.slots import slots_of
from needleroute_runtime.literals import split_words
from needleroute_runtime.terms import terms

QUOTED = re.compile(r"""(?<!\w)(["'])(.+?)\1(?!\w)""")
NAME = re.compile(r"(?<![.?!] )(?<= )[A-Z][\w-]*(?: [A-Z][\w-]*)*|\S*[/@]\S*\w")
NEAR = 3


class RuleFiller:
    """Takes choices that are spelled out, numbers beside their parameter's name or else in order,
    and quoted or capitalised text in order. It declines if a value is missing or left over.
    """

    threshold = 0.5

    def propose(self, request, candidates):
        slots = slots_of(candidates[0].input_schema) or []
        words = split_words(request)
        numbers = [index for index, word in enumerate(words) if word.number is not None]
        texts = [match[2] for match in QUOTED.finditer(request)] or NAME.findall(request)
        values = {}
        for slot in slots:
            spelled = (
                c for c in slot.choices if re.search(rf"(?i)\b{re.escape(str(c))}\b", request)
            )
            if (choice := next(spelled, None)) is not None:
                values[slot.path] = choice
                texts = [text for text in texts if text.lower() != str(choice).lower()]
            elif slot.is_numeric and (index := _named_number(slot, words, numbers)) is not None:
                numbers.remove(index)
                values[slot.path] = read(slot, request, words, index, index)
        for slot in slots:
            if slot.required and slot.path not in values:
                values[slot.path] = None
                if slot.is_numeric and numbers:
                    index = numbers.pop(0)
                    values[slot.path] = read(slot, request, words, index, index)
                elif slot.kind == "text" and texts:
                    values[slot.path] = texts.pop(0)
        if numbers or texts or not values or None in values.values():
            return None
        arguments = {}
        for path, value in values.items():
            place(arguments, path, value)
        return Proposal(0, arguments, 1.0)


def _named_number(slot, words, numbers):
    name = set(terms(slot.name))
    mentions = [index for index, word in enumerate(words) if name & set(terms(word.text))]
    gaps = [(abs(number - at - 1), number) for at in mentions for number in numbers]
    gap, number = min(gaps, default=(NEAR, None))
    return number if gap < NEAR else None
