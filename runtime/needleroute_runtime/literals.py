"""Splits a request into words, and reads the numbers and dates in it.

A path, URL, identifier or number is one word, so no value can be cut out of the middle of one.
Only a pair such as "owner/project" is split, since its halves are often two values.
"""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from itertools import chain

_ONES = [
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen"),
    "nineteen",
]
_TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth"]
_SPELLED = {
    **{word: number for number, word in enumerate(_ONES)},
    **{word: number for number, word in enumerate([*_ORDINALS, "tenth"], start=1)},
    **{
        f"{tens}-{_ONES[one]}" if one else tens: 10 * ten + one
        for ten, tens in enumerate(_TENS, start=2)
        for one in range(10)
    },
}
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_MONEY_SCALES = {"k": 3, "m": 6, "b": 9, "bn": 9}
MONTHS = [
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
]

_WORD = re.compile(
    rf"""
      [a-z][a-z0-9+]{{1,15}}://[^\s"'<>`]*[^\s"'<>`.,;:!?)\]]       # URL
    | (?:-?\d{{1,9}}(?:\.\d+)?|{"|".join(_ONES + _TENS)})
      \ (?:{"|".join(_SCALES)})\b                                   # 2.5 million
    | (?:{"|".join(_TENS)})\ (?:{"|".join(_ONES[1:10])})\b          # twenty five
    | (?:(?<![\w)\]-])-)?\d{{1,3}}(?:,\d{{3}})+(?!,?\d)(?:\.\d+)?   # 1,200.50
    | (?:(?<![\w)\]-])(?:[~.]*[/\\]+\.?|-(?=\.?\d)\.?|\.))?         # a root, a sign or a dot
      \w+(?:(?:[-./:@+\\&~]+|['’](?!s\b))\w+)*/?
    | \S
    """,
    re.VERBOSE | re.IGNORECASE,
)
_PAIR = re.compile(r"[^\W\d][\w.-]+/[^\W\d][\w.-]+")
_NUMBER = re.compile(
    r"(-?(?:\d{1,3}(?:,\d{3})+|\d{1,30}|(?=\.))(?:\.\d{1,30})?(?:e[-+]?\d\d?)?)"
    r"((?:-?[a-zµμ]+)*(?:/[a-z]+)?[²³]?)",
    re.ASCII,
)
_DAY = r"(?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_DATES = [
    re.compile(rf"{start},? (?P<year>\d{{4}})")
    for start in (f"{_MONTH} {_DAY}", f"{_DAY} (?:of )?{_MONTH}")
]
MAX_DATE_WORDS = 6


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    start: int
    end: int
    number: int | float | None
    """What it says as a number, without any unit: 10 for "10kg" and for "ten"."""


def split_words(text: str) -> list[Word]:
    words = []
    for start, end in chain.from_iterable(map(_parts, _WORD.finditer(text))):
        word, before, after = text[start:end], text[max(start - 1, 0) : start], text[end : end + 1]
        is_altered = "^" in (before, after) or before in ("−", "–")  # A power, or a sign.
        number = None if is_altered else _number(word.lower(), before in ("$", "€", "£"))
        words.append(Word(word, start, end, number))
    return words


def iso_date(text: str) -> str | None:
    """Return "March 5th, 2025" or "5 March 2025" as "2025-03-05"."""
    match = next(filter(None, (pattern.fullmatch(text.lower()) for pattern in _DATES)), None)
    if match is None:
        return None
    month = next((n for n, name in enumerate(MONTHS, 1) if name.startswith(match["month"])), 0)
    try:
        return date(int(match["year"]), month, int(match["day"])).isoformat()
    except ValueError:
        return None


def percent_as_fraction(percent: float) -> float:
    return float(Decimal(str(percent)) / 100)


def _parts(match: re.Match[str]) -> list[tuple[int, int]]:
    start, end = match.span()
    if not _PAIR.fullmatch(match[0]):
        return [(start, end)]
    slash = start + match[0].index("/")
    return [(start, slash), (slash, slash + 1), (slash + 1, end)]


def _number(text: str, is_money: bool) -> int | float | None:
    head, _, scale = text.partition(" ")
    exponent = _SCALES.get(scale, 0)
    spelled = head if exponent else text.replace(" ", "-")
    if spelled not in _SPELLED and "-" in spelled:  # "five-star", but not "one-third".
        spelled, _, rest = spelled.partition("-")
        spelled = "" if rest.rstrip("s") in _SPELLED or rest == "half" else spelled
    if spelled in _SPELLED:
        return int(_SPELLED[spelled] * 10**exponent)
    match = _NUMBER.fullmatch(head)
    if match is None or not match[1].strip("-"):
        return None
    if is_money:
        exponent = _MONEY_SCALES.get(match[2], exponent)
    elif match[2] == "k":  # Thousands or kelvins.
        return None
    digits = match[1].replace(",", "")
    if digits.lstrip("-").isdigit():
        return int(int(digits) * 10**exponent)
    value = float(Decimal(digits).scaleb(exponent))
    return int(value) if exponent and value.is_integer() else value
