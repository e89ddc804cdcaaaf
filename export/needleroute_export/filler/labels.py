"""Finds where in a grid each labelled value is."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from needleroute_runtime.filler.grid import OWN, UNWRITABLE, Grid, span_outcome
from needleroute_runtime.filler.reading import read
from needleroute_runtime.filler.slots import Slot
from needleroute_runtime.literals import MAX_DATE_WORDS, Word
from needleroute_runtime.marking import MAY_BE_LEFT_OUT, is_same


def right_outcomes(
    grid: Grid, acceptable: Mapping[str, Sequence[Any]], columns: int
) -> list[tuple[int, int]]:
    """Return every (row, outcome) that is right. Each slot has at least one."""
    outcomes = []
    for index, slot in enumerate(grid.slots):
        values = values_for(slot, acceptable)
        own_row, *choice_rows = (n for n, row in enumerate(grid.rows) if row.slot == index)
        found = [
            (row, OWN)
            for row in choice_rows
            if any(is_same(grid.rows[row].choice, value) for value in values)
        ]
        if MAY_BE_LEFT_OUT in values:
            found.append((own_row, OWN))
        spans = (
            span for value in values for span in spans_of(value, slot, grid.request, grid.words)
        )
        found += [(own_row, span_outcome(*span, columns)) for span in spans]
        outcomes += found or [(own_row, UNWRITABLE)]
    return outcomes


def values_for(slot: Slot, acceptable: Mapping[str, Sequence[Any]]) -> list[Any]:
    values = list(acceptable.get(slot.path[0], [MAY_BE_LEFT_OUT]))
    for key in slot.path[1:]:
        inner = [
            each.get(key, MAY_BE_LEFT_OUT) if isinstance(each, dict) else each for each in values
        ]
        values = inner + [item for each in inner if isinstance(each, list) for item in each]
    return values


def spans_of(
    value: Any, slot: Slot, request: str, words: Sequence[Word]
) -> Iterator[tuple[int, int]]:
    """Yield the first and last word of each stretch that reads as `value`."""
    if slot.kind in ("choice", "opaque") or value == MAY_BE_LEFT_OUT:
        return
    for first, last in _plausible_spans(value, slot, request, words):
        if is_same(read(slot, request, words, first, last), value):
            yield first, last


def _plausible_spans(
    value: Any, slot: Slot, request: str, words: Sequence[Word]
) -> list[tuple[int, int]]:
    """Narrow the search, since reading every span would be slow."""
    if slot.is_numeric:
        return [(index, index) for index, word in enumerate(words) if word.number is not None]
    if slot.item is not None:
        if not isinstance(value, list) or not value:
            return []
        heads, tails = (_plausible_spans(value[n], slot.item, request, words) for n in (0, -1))
        return [(first, last) for first, _ in heads for _, last in tails if first <= last]
    text, ends = str(value).lower(), {word.end: index for index, word in enumerate(words)}
    verbatim = [
        (first, ends[end])
        for first, word in enumerate(words)
        if (end := word.start + len(text)) in ends and request[word.start : end].lower() == text
    ]
    years = [index for index, word in enumerate(words) if text.startswith(f"{word.text}-")]
    dates = [(first, last) for last in years for first in range(last)[-MAX_DATE_WORDS:]]
    return verbatim + dates
