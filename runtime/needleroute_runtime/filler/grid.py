"""Lays a request and a tool out as the grid that the network reads.

There is a row for each slot and for each of its choices, and a column for each word after a first
one for the whole request. A row's outcomes are `OWN`, `UNWRITABLE`, then every span of columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from needleroute_runtime.filler.cues import choice_cues, pair_cues, slot_cues, word_cues
from needleroute_runtime.filler.slots import MAX_DESCRIPTION_CHARS, MAX_NAME_CHARS, Slot, slots_of
from needleroute_runtime.filler.states import WordStates
from needleroute_runtime.literals import Word, split_words
from needleroute_runtime.terms import clean, spell_out
from needleroute_runtime.tools import ToolSpec

MAX_REQUEST_CHARS = 2000
MAX_WORDS = 120
MAX_CELLS = 3000
MAX_CHOICES = 8

OWN = 0
"""On a slot's row: leave it out. On a choice's row: take this choice."""
UNWRITABLE = 1
"""The request gives a value, but not in a form that can be copied."""
FIRST_SPAN = 2

Tensor = Any
"""A NumPy array, or a JAX one while the network is traced."""


class Inputs(NamedTuple):
    word_states: Tensor
    word_cues: Tensor
    row_states: Tensor
    row_cues: Tensor
    pair_cues: Tensor


class Row(NamedTuple):
    slot: int
    choice: Any = None
    """None on the slot's own row."""


@dataclass(frozen=True)
class Grid:
    request: str
    words: list[Word]
    slots: list[Slot]
    rows: list[Row]
    inputs: Inputs

    def possible(self, columns: int) -> np.ndarray:
        """Return which outcomes each row can have, when the grid is `columns` wide."""
        is_word = np.zeros(columns, bool)
        is_word[1 : len(self.words) + 1] = True
        numbers = np.zeros(columns, bool)
        numbers[is_word] = [word.number is not None for word in self.words]
        any_span, one_number = np.triu(np.outer(is_word, is_word)).ravel(), np.diag(numbers).ravel()
        spans = {"text": any_span, "list": any_span, "integer": one_number, "number": one_number}
        possible = np.zeros((len(self.rows), FIRST_SPAN + columns**2), bool)
        possible[:, OWN] = True
        for index, row in enumerate(self.rows):
            if row.choice is None:
                possible[index, UNWRITABLE] = True
                possible[index, FIRST_SPAN:] = spans.get(self.slots[row.slot].kind, False)
        return possible


def outcome_logits(verdicts: np.ndarray, spans: np.ndarray) -> np.ndarray:
    return np.concatenate([verdicts, spans.reshape(*spans.shape[:2], -1)], axis=2)


def span_outcome(first: int, last: int, columns: int) -> int:
    return FIRST_SPAN + (first + 1) * columns + last + 1


def outcome_span(outcome: int, columns: int) -> tuple[int, int]:
    first, last = divmod(outcome - FIRST_SPAN, columns)
    return first - 1, last - 1


def lay_out(request: str, tool: ToolSpec, states: WordStates) -> Grid | None:
    """Return None if there is nothing to read or to fill, or if the grid would be too large."""
    if len(request) > MAX_REQUEST_CHARS:
        return None
    words, slots = split_words(request), slots_of(tool.input_schema)
    if not slots or not 0 < len(words) <= MAX_WORDS:
        return None
    rows = [
        Row(index, choice)
        for index, slot in enumerate(slots)
        for choice in (None, *_likeliest_choices(slot, words))
    ]
    if len(rows) * (len(words) + 1) > MAX_CELLS:
        return None
    word_states = states.of_words([clean(word.text, MAX_NAME_CHARS) for word in words])
    name = spell_out(clean(tool.name, MAX_NAME_CHARS))
    about = clean(f"{tool.server} {tool.description}", MAX_DESCRIPTION_CHARS)
    own_cues = np.column_stack([
        word_cues(request, words, name, about),
        _closeness(word_states, states.of_phrase(name)),
        np.ones(len(words), np.float32),
    ])  # fmt: skip
    row_states, row_cues, pairs = _describe_rows(request, words, slots, rows, word_states, states)
    inputs = Inputs(
        word_states,
        np.pad(own_cues, ((1, 0), (0, 0))),
        row_states,
        np.column_stack([row_cues, pairs.max(axis=1)]),
        np.pad(pairs, ((0, 0), (1, 0), (0, 0))),
    )
    return Grid(request, words, slots, rows, inputs)


def _likeliest_choices(slot: Slot, words: Sequence[Word]) -> Sequence[Any]:
    if len(slot.choices) <= MAX_CHOICES:
        return slot.choices
    ranked = sorted(slot.choices[:1000], key=lambda each: -choice_cues(each, words).max(0).sum())
    return ranked[:MAX_CHOICES]


def _describe_rows(
    request: str,
    words: list[Word],
    slots: list[Slot],
    rows: list[Row],
    word_states: np.ndarray,
    states: WordStates,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    names = [states.of_phrase(slot.name) for slot in slots]
    descriptions = [states.of_phrase(slot.description or slot.name) for slot in slots]
    lexical = np.stack([pair_cues(slot, slots, request, words) for slot in slots])
    closeness = np.array([
        [_closeness(word_states, phrase) for phrase in phrases]
        for phrases in zip(names, descriptions, strict=True)
    ]).transpose(0, 2, 1)  # fmt: skip
    # A word that suits one slot says more than one that suits them all.
    affinity = np.concatenate([lexical[..., :3], closeness], axis=-1)
    by_slot = np.concatenate([lexical, closeness, _lead(affinity)], axis=-1)
    own_cues = [slot_cues(slot, slots, words) for slot in slots]

    owners = np.array([row.slot for row in rows])
    choice_states = np.zeros((len(rows), word_states.shape[1]), np.float32)
    by_choice = np.zeros((len(rows), len(words), 4), np.float32)
    row_cues = []
    for index, (owner, choice) in enumerate(rows):
        if choice is not None:
            phrase = states.of_phrase(spell_out(clean(str(choice), MAX_NAME_CHARS)))
            choice_states[index] = phrase[0]
            by_choice[index, :, :3] = choice_cues(choice, words)
            by_choice[index, :, 3] = _closeness(word_states, phrase)
        is_default = choice is not None and choice == slots[owner].schema.get("default")
        kind = choice is not None, choice is True, choice is False, is_default
        row_cues.append([*own_cues[owner], *kind])
    best_choice = np.stack([by_choice[owners == n].max(axis=0) for n in range(len(slots))])
    slot_states = np.array([[n[0], d[0]] for n, d in zip(names, descriptions, strict=True)])
    return (
        np.column_stack([slot_states.reshape(len(slots), -1)[owners], choice_states]),
        np.array(row_cues, np.float32),
        np.concatenate([by_slot[owners], by_choice, best_choice[owners]], axis=-1),
    )


def _closeness(word_states: np.ndarray, phrase: np.ndarray) -> np.ndarray:
    """Return each word's best cosine with the phrase or one of its words."""
    cosines: np.ndarray = (word_states[1:] @ phrase.T.astype(np.float32)).max(axis=1)
    return cosines


def _lead(affinity: np.ndarray) -> np.ndarray:
    """Return by how much each slot, along the first axis, beats the best of the others."""
    second, best = np.sort(np.concatenate([affinity, np.zeros_like(affinity[:1])]), axis=0)[-2:]
    lead: np.ndarray = affinity - np.where(affinity == best, second, best)
    return lead
