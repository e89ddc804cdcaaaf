"""Fills one tool's arguments from the network's outcomes, and says how likely they are right."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

import needleroute_models
from needleroute_runtime.bundle import Bundle
from needleroute_runtime.calls import Proposal
from needleroute_runtime.encoder import TextTokenizer, onnx_network
from needleroute_runtime.filler.cues import stems
from needleroute_runtime.filler.grid import (
    OWN,
    UNWRITABLE,
    Grid,
    Inputs,
    lay_out,
    outcome_logits,
    outcome_span,
)
from needleroute_runtime.filler.reading import read
from needleroute_runtime.filler.states import WordStates
from needleroute_runtime.session import open_session
from needleroute_runtime.tools import ToolSpec

KIND = "filler"
SHIPPED = Path(needleroute_models.__file__).parent / KIND
WORDS_GRAPH, GRID_GRAPH, TOKENIZER_FILE = "words.int8.onnx", "grid.int8.onnx", "tokenizer.json"
MAX_FOREIGN_SHARE = 0.3

Scorer = Callable[[Inputs], np.ndarray]
"""Maps a grid to the logits of each row's outcomes."""


@dataclass(frozen=True)
class Filling:
    arguments: dict[str, Any]
    evidence: list[float]
    """What the calibration weighs."""


@dataclass(frozen=True)
class Filler:
    states: WordStates
    score: Scorer
    calibration: Sequence[float]
    threshold: float

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> Self:
        tokenize = TextTokenizer(bundle.file(TOKENIZER_FILE))
        return cls(
            WordStates(tokenize, onnx_network(bundle.file(WORDS_GRAPH))),
            onnx_scorer(bundle.file(GRID_GRAPH)),
            bundle.metadata["calibration"],
            bundle.metadata["threshold"],
        )

    def propose(self, request: str, candidates: Sequence[ToolSpec]) -> Proposal | None:
        """Fill the first candidate. Choosing among tools is left to the ranker."""
        filling = self.fill(request, candidates[0])
        if filling is None:
            return None
        return Proposal(0, filling.arguments, confidence(filling.evidence, self.calibration))

    def scores(self, request: str, tools: Sequence[ToolSpec]) -> None:
        return None

    def fill(self, request: str, tool: ToolSpec) -> Filling | None:
        grid = lay_out(request, tool, self.states)
        if grid is None or _is_foreign(request):
            return None
        return decode(grid, tool, self.score(grid.inputs))


def onnx_scorer(graph: Path | bytes) -> Scorer:
    session = open_session(graph)
    return lambda inputs: outcome_logits(*session.run(None, inputs._asdict()))


def confidence(evidence: Sequence[float], calibration: Sequence[float]) -> float:
    return 0.5 + 0.5 * math.tanh(float(np.dot(evidence, calibration)) / 2)


def decode(grid: Grid, tool: ToolSpec, logits: np.ndarray) -> Filling | None:
    """Take each slot's likeliest outcome. Return None if any of them cannot be written."""
    columns = len(grid.words) + 1
    logits = np.where(grid.possible(columns), logits, -np.inf)
    owners = np.array([row.slot for row in grid.rows])
    arguments: dict[str, Any] = {}
    chances, used, chosen, texts = [], list[int](), [], 0
    for index, slot in enumerate(grid.slots):
        rows = np.flatnonzero(owners == index)
        odds = np.exp(logits[rows] - logits[rows].max())
        offset, outcome = divmod(int(odds.argmax()), odds.shape[1])
        chances.append(1 / float(odds.sum()))
        value = grid.rows[rows[offset]].choice
        if outcome == OWN and value is None and not slot.required:
            continue
        if outcome not in (OWN, UNWRITABLE):
            first, last = outcome_span(outcome, columns)
            value = read(slot, grid.request, grid.words, first, last)
            used += range(first, last + 1)
            texts += not slot.is_numeric
        elif value is not None:
            chosen.append(str(value))
        if value is None:
            return None
        place(arguments, slot.path, value)
    if len(set(used)) < len(used) or _drops_half_a_pair(grid, set(used)):
        return None
    numbers, names = _left_over(grid, set(used), " ".join([tool.name, tool.description, *chosen]))
    whole = min(max(math.prod(chances), 1e-4), 1 - 1e-4)
    odds_of_whole = math.log(whole / (1 - whole))
    return Filling(arguments, [1, odds_of_whole, min(texts, 3), not arguments, numbers, names])


def place(arguments: dict[str, Any], path: Sequence[str], value: Any) -> None:
    for key in path[:-1]:
        arguments = arguments.setdefault(key, {})
    arguments[path[-1]] = value


def _drops_half_a_pair(grid: Grid, used: set[int]) -> bool:
    """A pair such as "Asia/Tokyo" may fill one slot or two, but must not shrink to "Tokyo"."""
    return any(
        word.text == "/" and (index - 1 in used) != (index + 1 in used)
        for index, word in enumerate(grid.words)
    )


def _left_over(grid: Grid, used: set[int], expected: str) -> tuple[bool, bool]:
    """Say whether a number, and whether a name, in the request went into no argument."""
    known = stems(expected[:1000])
    spare = [
        word.text
        for index, word in enumerate(grid.words)
        if index not in used and index and not stems(word.text) <= known
        if grid.words[index - 1].text not in ".?!"
    ]
    return any(text[0].isdigit() for text in spare), any(text[0].isupper() for text in spare)


def _is_foreign(request: str) -> bool:
    """The filler was trained on English, and other scripts do not even split into its words."""
    letters = [character for character in request if character.isalpha()]
    return sum(not letter.isascii() for letter in letters) > MAX_FOREIGN_SHARE * len(letters)
