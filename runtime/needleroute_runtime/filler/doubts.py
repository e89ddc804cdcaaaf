"""Signs, beyond the network's own odds, that a filling may be wrong.

The calibration learns how much each one matters. They serve most where a request is unlike those
seen in training, which is where the network's odds are too high.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from needleroute_runtime.filler.cues import stems
from needleroute_runtime.filler.grid import Grid
from needleroute_runtime.filler.slots import Slot
from needleroute_runtime.terms import spell_out
from needleroute_runtime.tools import ToolSpec

NEAR = 3
LOG_ODDS, FIRST_DOUBT = 1, 2
_QUOTES = "\"'`“”‘’"


@dataclass(frozen=True)
class Pick:
    slot: Slot
    chance: float
    value: Any = None
    """None if the slot is left out."""
    span: range = range(0)
    """The words that the value was read from."""


def evidence_for(grid: Grid, tool: ToolSpec, picks: Sequence[Pick]) -> list[float]:
    """Return a constant, the network's log-odds, and then the doubts."""
    filled = [pick for pick in picks if pick.value is not None]
    skipped = [pick.slot for pick in picks if pick.value is None]
    texts = [pick for pick in filled if pick.span and not pick.slot.is_numeric]
    numbers = [pick for pick in filled if pick.slot.is_numeric]
    choices = [pick for pick in filled if not pick.span]
    spare = _spare_words(grid, tool, filled)
    spare_stems = stems(" ".join(grid.words[index].text for index in spare))
    whole = min(max(math.prod(pick.chance for pick in picks), 1e-4), 1 - 1e-4)
    doubts = [
        math.log1p(len(spare)),
        math.log1p(len(spare)) * bool(skipped),
        any(grid.words[index].number is not None for index in spare),
        any(_is_name(grid, index) for index in spare),
        any(spare_stems & _mentions(slot) for slot in skipped),
        sum(_is_bare(grid, pick) for pick in texts),
        any({pick.span.start - 1, pick.span.stop} & spare for pick in texts),
        any(_is_unlike_examples(pick) for pick in texts),
        len(numbers) > 1 and sum(not _is_named(grid, pick) for pick in numbers) > 1,
        sum(not _is_spelled_out(grid, pick) for pick in choices),
    ]
    return [1, math.log(whole / (1 - whole)), *map(float, doubts)]


def _spare_words(grid: Grid, tool: ToolSpec, filled: Sequence[Pick]) -> set[int]:
    """Return the meaningful words that neither the tool nor any argument accounts for."""
    expected = stems(f"{tool.server} {tool.name[:200]} {tool.description[:1000]}").union(
        *(stems(pick.slot.wording) for pick in filled),
        *(stems(spell_out(str(pick.value))) for pick in filled if not pick.span),
    )
    used = {index for pick in filled for index in pick.span}
    return {
        index
        for index, word in enumerate(grid.words)
        if index not in used and (not stems(word.text) <= expected or word.text[0].isdigit())
    }


def _is_name(grid: Grid, index: int) -> bool:
    opens_sentence = index == 0 or grid.words[index - 1].text in ".?!"
    return grid.words[index].text[0].isupper() and not opens_sentence


def _mentions(slot: Slot) -> frozenset[str]:
    choices = (slot.item or slot).choices[:50]
    return stems(spell_out(" ".join([slot.name, *slot.examples, *map(str, choices)])))


def _is_bare(grid: Grid, pick: Pick) -> bool:
    """Plain lower-case words, with nothing to show where the value starts and ends."""
    is_quoted = pick.span.start > 0 and grid.words[pick.span.start - 1].text in _QUOTES
    words = (grid.words[index].text for index in pick.span)
    is_example = pick.value in pick.slot.examples
    return not is_quoted and not is_example and any(w.isalpha() and w.islower() for w in words)


def _is_unlike_examples(pick: Pick) -> bool:
    def form(text: str) -> tuple[bool, ...]:
        return text.islower(), text.isupper(), "," in text, "_" in text, "**" in text

    value = pick.value[0] if isinstance(pick.value, list) else pick.value
    forms = set(map(form, pick.slot.examples))
    return bool(forms) and form(str(value)) not in forms


def _is_named(grid: Grid, pick: Pick) -> bool:
    around = grid.words[max(pick.span.start - NEAR, 0) : pick.span.stop + NEAR - 1]
    return any(stems(word.text) & stems(pick.slot.wording) for word in around)


def _is_spelled_out(grid: Grid, pick: Pick) -> bool:
    wanted = stems(spell_out(str(pick.value)))
    return not isinstance(pick.value, bool) and bool(wanted) and wanted <= stems(grid.request)
