"""Turns a stretch of the request into a slot's value, or declines when its form is in doubt."""

import re
from collections.abc import Sequence
from typing import Any

from needleroute_runtime.filler.slots import Slot
from needleroute_runtime.filler.units import conflicts
from needleroute_runtime.literals import Word, iso_date, percent_as_fraction

_WANTS_FRACTION = re.compile(r"decimal|fraction|\b0(?:\.0)? ?(?:and|to|-) ?1(?:\.0)?\b|\b0\.\d")
_WANTS_PERCENT = re.compile(r"percent|\bpct\b|%|\b0 ?(?:and|to|-) ?100\b")
_WANTS_CODE = re.compile(
    r"(?:country|language|currency|state|airport|iata|iso)[ \d-]*code|ticker|stock symbol"
    r"|abbreviation|(?:two|three|[23])[ -]letter|chemical formula"
)
_SPELLED_NAME = re.compile(r"[a-z]{3}.|.[a-z]{3}")
_BEARING = re.compile(r" ?(?:°|degrees?)? ?(?:south|west|[sw])\b")
_TIME_TEMPLATE = re.compile(r"\b(?:yyyy|mm|dd|hh)(?:[-/:.t ](?:yyyy|mm|dd|hh|ss))+")
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_FORMATS = {
    "date": _ISO_DATE,
    "date-time": rf"{_ISO_DATE}T\S+",
    "uri": r"\w+:\S+",
    "email": r"\S+@\S+",
}
_MARKS = {"slash": re.compile("/"), "code": re.compile(r"^[^a-z]+$"), "digit": re.compile(r"\d")}
_OPENERS, _CLOSERS = "\"'`“‘[({", "\"'`”’])}"
_PAIRS = (("(", ")"), ("[", "]"), ("{", "}"), ("“", "”"))


def read(slot: Slot, request: str, words: Sequence[Word], first: int, last: int) -> Any:
    """Return the value of the words from `first` to `last` inclusive, or None."""
    if slot.item is not None:
        items = [read(slot.item, request, words, *span) for span in _items(words, first, last)]
        return items if items and None not in items else None
    text = request[words[first].start : words[last].end]
    if slot.kind == "choice":
        return next((each for each in slot.choices if str(each).lower() == text.lower()), None)
    if slot.is_numeric:
        return _number(slot, request, words, first, last)
    return _text(slot, text) if slot.kind == "text" else None


def marks(text: str) -> set[str]:
    return {name for name, pattern in _MARKS.items() if pattern.search(text)}


def shared_marks(slot: Slot) -> set[str]:
    """Return what all the slot's examples have in common, such as a slash or being in capitals."""
    return set.intersection(*map(marks, slot.examples)) if slot.examples else set()


def expected_form(slot: Slot) -> str | None:
    """Return the pattern that a format such as `date` or "HH:MM" asks for."""
    if templates := _TIME_TEMPLATE.findall(slot.wording):
        digits = (re.sub("[ymdhs]", r"\\d", each).replace("t", "T") for each in templates)
        return rf"(?:{'|'.join(digits)})(?:[T:.Z+]\S*)?"
    if form := _FORMATS.get(str(slot.schema.get("format"))):
        return form
    return rf"{_ISO_DATE}\S*|P\w+" if re.search(r"iso[ -]?8601|iso format", slot.wording) else None


def _text(slot: Slot, text: str) -> str | None:
    if form := expected_form(slot):
        forms = (text, iso_date(text) or "")
        return next((each for each in forms if re.fullmatch(form, each)), None)
    if len(slot.examples) > 1 and not shared_marks(slot) <= marks(text):
        return None  # "Tokyo" where every example is like "Europe/Paris".
    if _WANTS_CODE.search(slot.wording) and _SPELLED_NAME.search(text):
        return None  # "Ohio" for a two-letter abbreviation.
    is_cut = text.count('"') % 2 or any(text.count(a) != text.count(b) for a, b in _PAIRS)
    return None if is_cut else text


def _number(slot: Slot, request: str, words: Sequence[Word], first: int, last: int) -> Any:
    numbers = [word for word in words[first : last + 1] if word.number is not None]
    if len(numbers) != 1 or (value := numbers[0].number) is None:
        return None
    after = request[numbers[0].end : numbers[0].end + 24].lower()
    if conflicts(numbers[0].text.lower() + after, slot.wording):
        return None
    if re.search("latitude|longitude", slot.wording) and _BEARING.match(after):
        return None  # It needs a minus sign.
    if re.match(r" ?(?:%|per ?cent\b)", after) and slot.kind == "number":
        if slot.schema.get("maximum") == 1 or _WANTS_FRACTION.search(slot.wording):
            return percent_as_fraction(value)
        return value if _WANTS_PERCENT.search(slot.wording) else None
    if slot.kind == "integer":
        return int(value) if value == int(value) else None
    return value


def _items(words: Sequence[Word], first: int, last: int) -> list[tuple[int, int]]:
    """Split "a, 'b c' and d" at the separators that are outside quotes."""
    items: list[list[int]] = [[]]
    closer = None
    for index in range(first, last + 1):
        text = words[index].text
        if text == closer:
            closer = None
        elif closer is None and not items[-1] and text in _OPENERS[:5]:
            closer = _CLOSERS[_OPENERS.index(text)]
        elif closer is None and text in (",", ";", "and", "or"):
            items.append([])
        elif closer is not None or text not in _OPENERS + _CLOSERS:
            items[-1].append(index)
    return [(item[0], item[-1]) for item in items if item]
