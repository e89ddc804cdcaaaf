"""Cheap evidence beside MiniLM's: the shape of each word, and what it shares with each slot.

The trained weights depend on the order and meaning of these numbers.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

import numpy as np

from needleroute_runtime.filler.reading import expected_form, marks, read, shared_marks
from needleroute_runtime.filler.slots import Slot
from needleroute_runtime.filler.units import unit_of, units_in
from needleroute_runtime.literals import MONTHS, Word
from needleroute_runtime.terms import spell_out, terms

_WORD_SHAPES = [
    re.compile(pattern)
    for pattern in (
        *(r"^[A-Z][a-z]", r"^[A-Z]{2,}$", r"^[A-Z]$", r"[a-z][A-Z]", r"^[a-z]+$", r"\d", r"^\d+$"),
        *(r"^(19|20)\d\d$", r"^\d{4}-\d\d", r"^\d\d?:\d\d", r"\d[a-zA-Z]+$", r"^-?\d*\.\d+$"),
        *(r"://", r"[/\\]", r"\w\.[a-zA-Z]", r"\w-\w", r"_", r"@", r"^\W$", r"^,$", r"^[.?!]$"),
        *(r"^[\"'`“”‘’]$", r"^[\[({]$", r"^[\])}]$", r"^[:=]$", r"^%$", r"^[$€£#]$", r"^(and|or)$"),
        rf"(?i)^({'|'.join(MONTHS)})$",
    )
]
_SLOT_TOPICS = [
    re.compile(pattern)
    for pattern in (
        *(
            r"\bu?u?ids?\b|identifier",
            r"\bur[il]\b",
            r"path|file|director",
            r"date|time",
            r"\bname",
        ),
        *(r"quer|search|keyword", r"format|code|abbrev|symbol", r"default", r"optional", r"comma"),
        *(r"\b(min|start|from|source|initial|first|lower|origin)", r"number of|count|limit"),
        *(
            r"\b(max|end|to|target|final|second|upper|dest)",
            r"\byear\b",
            r"\bunits?\b",
            r"absolute",
        ),
    )
]
_NEGATION = re.compile(
    r"no|not|without|\w+n.t|never|except|exclud\w+|skip|drop|hide|off|disabl\w+|false"
)
_KINDS = ("text", "integer", "number", "choice", "list", "opaque")
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]+"|'.+?'|`[^`]+`|“[^”]+”|‘.+?’)(?!\w)""")


@lru_cache(maxsize=4096)
def stems(text: str) -> frozenset[str]:
    return frozenset(terms(text))


def word_cues(request: str, words: Sequence[Word], tool_name: str, about: str) -> np.ndarray:
    """Return [words, cues]."""
    quotes = [(match.start() + 1, match.end() - 1) for match in _QUOTED.finditer(request)]
    rows = []
    for index, word in enumerate(words):
        own = stems(word.text)
        rows.append([
            *_shape_cues(word.text),
            word.number is not None,
            not own,
            bool(_NEGATION.fullmatch(word.text.lower())),
            _is_negated(words, index),
            index == 0 or words[index - 1].text in ".?!",
            index > 0 and words[index - 1].end == word.start,
            index == len(words) - 1,
            any(start <= word.start and word.end <= end for start, end in quotes),
            any(start == word.start for start, _ in quotes),
            any(end == word.end for _, end in quotes),
            _share(own, stems(tool_name)),
            _share(own, stems(about)),
        ])  # fmt: skip
    return np.array(rows, np.float32)


def slot_cues(slot: Slot, slots: Sequence[Slot], words: Sequence[Word]) -> list[float]:
    numbers = sum(word.number is not None for word in words)
    needed = sum(each.is_numeric and each.required for each in slots)
    return [
        *(slot.kind == kind for kind in _KINDS),
        *(slot.item is not None and slot.item.kind == kind for kind in _KINDS[:4]),
        *(bool(topic.search(slot.name)) for topic in _SLOT_TOPICS),
        *(bool(topic.search(slot.wording)) for topic in _SLOT_TOPICS),
        *(slot.required, "default" in slot.schema, len(slot.path) > 1, len(slots) == 1),
        *(bool(slot.description), bool(slot.examples), bool(expected_form(slot))),
        *(bool(shared_marks(slot)), numbers > needed, numbers < needed),
        any(each.required for each in slots),
        any(", " in example for example in slot.examples),
    ]


def pair_cues(slot: Slot, slots: Sequence[Slot], request: str, words: Sequence[Word]) -> np.ndarray:
    """Return [words, cues]. The first three compare a word with the name, description and unit."""
    name_words = slot.name.split() or [""]
    in_name, in_description = stems(slot.name), stems(slot.description)
    samples = {part for example in slot.examples for part in example.lower().split()}
    sample_shapes = {_outline(example) for example in slot.examples} - {"a", "Aa"}
    default, wanted_marks = str(slot.schema.get("default", "")).lower(), shared_marks(slot)
    target = slot.item or slot
    wanted_units = units_in(slot.wording) if target.is_numeric else set()
    numeric = [each for each in slots if each.is_numeric]
    numbers = [word for word in words if word.number is not None]
    in_turn = dict(zip((each.path for each in numeric), numbers, strict=False)).get(slot.path)
    is_strict = target.kind != "text" or bool(expected_form(target))
    rows = []
    for index, (word, whole) in enumerate(zip(words, _rejoined(words), strict=True)):
        own, lower = stems(word.text), word.text.lower()
        unit = None if word.number is None else unit_of(request[word.start : word.end + 24].lower())
        rows.append([
            _share(own, in_name),
            _share(own, in_description),
            unit is not None and any(unit[0] == family for family, _ in wanted_units),
            bool(own & stems(name_words[-1])),
            lower in name_words or lower == slot.path[-1].lower(),
            len(lower) > 2 and any(_is_short_for(lower, part) for part in name_words),
            whole.lower() in samples,
            _outline(whole) in sample_shapes,
            bool(wanted_marks) and wanted_marks <= marks(whole),
            lower == default,
            is_strict and read(target, request, words, index, index) is not None,
            unit in wanted_units,
            _share(own, in_name) * _is_negated(words, index),
            word is in_turn,
            word is in_turn and len(numeric) == len(numbers),
        ])  # fmt: skip
    return np.array(rows, np.float32)


def choice_cues(choice: object, words: Sequence[Word]) -> np.ndarray:
    """Return [words, 3]: whether a word is in the choice, is all of it, and how much is there."""
    text = str(choice)[:80]
    wanted, letters = stems(spell_out(text)), _letters(text)
    found = [stems(word.text) & wanted for word in words]
    covered = len(frozenset().union(*found)) / max(len(wanted), 1)
    rows = [
        [bool(hit), _letters(word.text) == letters or str(word.number) == text, covered * bool(hit)]
        for word, hit in zip(words, found, strict=True)
    ]
    return np.array(rows, np.float32)


@lru_cache(maxsize=4096)
def _shape_cues(text: str) -> tuple[bool, ...]:
    return tuple(bool(shape.search(text)) for shape in _WORD_SHAPES)


@lru_cache(maxsize=4096)
def _outline(text: str) -> str:
    """Return "Aa/Aa" for "Asia/Tokyo"."""
    return re.sub(r"\d+", "0", re.sub("[a-z]+", "a", re.sub("[A-Z]+", "A", text)))


def _is_negated(words: Sequence[Word], index: int) -> bool:
    """Say whether a word such as "without" comes shortly before, in the same clause."""
    nearest_first = (word.text.lower() for word in reversed(words[max(index - 5, 0) : index]))
    clause = takewhile(lambda text: text not in (",", ".", ";", "but", "and"), nearest_first)
    return any(map(_NEGATION.fullmatch, clause))


def _rejoined(words: Sequence[Word]) -> list[str]:
    """Return each word's text, or the whole of the pair "a/b" that it is part of."""
    texts = [word.text for word in words]
    for index in range(1, len(words) - 1):
        if words[index].text == "/":
            texts[index - 1 : index + 2] = [
                "".join(w.text for w in words[index - 1 : index + 2])
            ] * 3
    return texts


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower())) or text


def _share(own: frozenset[str], others: frozenset[str]) -> float:
    return len(own & others) / len(own) if own else 0.0


def _is_short_for(one: str, other: str) -> bool:
    return len(other) > 2 and (one.startswith(other) or other.startswith(one))
