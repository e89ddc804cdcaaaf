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
from needleroute_runtime.filler.doubts import Pick, evidence_for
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
from needleroute_runtime.filler.refusals import is_refused
from needleroute_runtime.filler.slots import MAX_DESCRIPTION_CHARS
from needleroute_runtime.filler.states import WordStates
from needleroute_runtime.session import open_session
from needleroute_runtime.tools import ToolSpec

KIND = "filler"
SHIPPED = Path(needleroute_models.__file__).parent / KIND
WORDS_GRAPH, GRID_GRAPH, TOKENIZER_FILE = "words.int8.onnx", "grid.int8.onnx", "tokenizer.json"
MAX_FOREIGN_SHARE = 0.3

Scorer = Callable[[Inputs], np.ndarray]
"""Maps a grid to logits: [networks, rows, outcomes]."""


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
        chances = outcome_chances(grid, self.score(grid.inputs))
        picks = list(filter(None, (_pick(grid, n, chances) for n in range(len(grid.slots)))))
        about = f"{tool.server} {tool.description[:MAX_DESCRIPTION_CHARS]}"
        if len(picks) < len(grid.slots) or is_refused(grid, picks, about):
            return None
        arguments: dict[str, Any] = {}
        for pick in picks:
            if pick.value is not None:
                place(arguments, pick.slot.path, pick.value)
        return Filling(arguments, evidence_for(grid, tool, picks))


def onnx_scorer(graph: Path | bytes) -> Scorer:
    session = open_session(graph)
    return lambda inputs: outcome_logits(*session.run(None, inputs._asdict()))


def confidence(evidence: Sequence[float], calibration: Sequence[float]) -> float:
    return 0.5 + 0.5 * math.tanh(float(np.dot(evidence, calibration)) / 2)


def outcome_chances(grid: Grid, logits: np.ndarray) -> np.ndarray:
    """Return [rows, outcomes]. The rows of one slot sum to 1, averaged over the networks."""
    logits = np.where(grid.possible(len(grid.words) + 1), logits, -np.inf)
    owners = np.array([row.slot for row in grid.rows])
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    peaks = np.maximum.reduceat(logits.max(axis=2), starts, axis=1)
    odds = np.exp(logits - peaks[:, owners, None])
    totals = np.add.reduceat(odds.sum(axis=2), starts, axis=1)
    chances: np.ndarray = (odds / totals[:, owners, None]).mean(axis=0)
    return chances


def _pick(grid: Grid, slot_index: int, chances: np.ndarray) -> Pick | None:
    """Take a slot's likeliest outcome. Return None if that leaves the call unwritable."""
    slot = grid.slots[slot_index]
    rows = [index for index, row in enumerate(grid.rows) if row.slot == slot_index]
    offset, outcome = divmod(int(chances[rows].argmax()), chances.shape[1])
    chance = float(chances[rows[offset], outcome])
    if outcome == UNWRITABLE:
        return None
    if outcome == OWN:
        choice = grid.rows[rows[offset]].choice
        return None if choice is None and slot.required else Pick(slot, chance, choice)
    first, last = outcome_span(outcome, len(grid.words) + 1)
    value = read(slot, grid.request, grid.words, first, last)
    return None if value is None else Pick(slot, chance, value, range(first, last + 1))


def place(arguments: dict[str, Any], path: Sequence[str], value: Any) -> None:
    for key in path[:-1]:
        arguments = arguments.setdefault(key, {})
    arguments[path[-1]] = value


def _is_foreign(request: str) -> bool:
    """The filler was trained on English, and other scripts do not even split into its words."""
    letters = [character for character in request if character.isalpha()]
    return sum(not letter.isascii() for letter in letters) > MAX_FOREIGN_SHARE * len(letters)
