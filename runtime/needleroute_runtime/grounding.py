"""Checks that a model took its values from the request and invented none."""

from collections.abc import Mapping
from typing import Any

from needleroute_runtime.literals import MAX_DATE_WORDS, iso_date, percent_as_fraction, split_words
from needleroute_runtime.schema import Schema, choices_of, parameters, simplified

MAX_DEPTH = 16


def is_grounded(arguments: Mapping[str, Any], schema: Schema, request: str) -> bool:
    """Say whether every text and number is in the request, or is on offer in the schema.

    Text must match whole words, so "/etc" is not grounded by "/etc/hosts".
    """
    words = split_words(request)
    ends = {word.end for word in words}
    numbers = {word.number for word in words if word.number is not None}
    if "%" in request or "percent" in request:
        numbers |= {percent_as_fraction(number) for number in numbers}

    def has_text(text: str) -> bool:
        return any(
            (request.startswith(text, word.start) and word.start + len(text) in ends)
            for word in words
        ) or any(
            iso_date(request[word.start : last.end]) == text
            for index, word in enumerate(words)
            for last in words[index : index + MAX_DATE_WORDS]
        )

    def check(value: Any, own: Schema, depth: int) -> bool:
        if value is None or isinstance(value, bool):
            return True
        if value in choices_of(own) or value == own.get("default"):
            return True
        if isinstance(value, str):
            return bool(value) and has_text(value)
        if depth == MAX_DEPTH:
            return False
        if isinstance(value, list):
            items = simplified(own.get("items"), schema)
            return all(check(item, items, depth + 1) for item in value)
        if isinstance(value, Mapping):
            known = {each.name: each.schema for each in parameters(own, schema)}
            return all(
                (key in known or has_text(key)) and check(item, known.get(key, {}), depth + 1)
                for key, item in value.items()
            )
        return value in numbers

    return check(arguments, schema, 0)
