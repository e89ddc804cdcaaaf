"""Marks written arguments against labels, and picks the confidence that keeps them right."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from needleroute_runtime.calls import CallModel
from needleroute_runtime.datasets import Example
from needleroute_runtime.tools import ToolSpec

MAY_BE_LEFT_OUT = ""
NEVER = 1.01
"""A threshold that no confidence reaches."""


class Mark(NamedTuple):
    confidence: float
    is_right: bool


@dataclass(frozen=True)
class LabelledCall:
    request: str
    tool: ToolSpec
    acceptable: Mapping[str, Sequence[Any]]
    """The values that are right for each argument. Any other argument is wrong."""


@dataclass(frozen=True)
class Tally:
    requests: int
    filled: int
    right: int

    @classmethod
    def at(cls, threshold: float, marks: Sequence[Mark], requests: int) -> Self:
        kept = [mark.is_right for mark in marks if mark.confidence >= threshold]
        return cls(requests, len(kept), sum(kept))

    def shares(self) -> dict[str, float]:
        return {
            "filled": self.filled / max(self.requests, 1),
            "precision": self.right / max(self.filled, 1),
        }


def labelled_calls(tools: Sequence[ToolSpec], examples: Sequence[Example]) -> list[LabelledCall]:
    """Return the examples that have arguments, which belong to the first of their gold tools."""
    by_id = {tool.id: tool for tool in tools}
    return [
        LabelledCall(
            example.request,
            by_id[example.gold[0]],
            {key: each if isinstance(each, list) else [each] for key, each in arguments.items()},
        )
        for example in examples
        if (arguments := example.arguments) is not None
        if example.gold and example.gold[0] in by_id
    ]


def split_calls(
    calls: Sequence[LabelledCall], held_out_share: float, salt: str = ""
) -> tuple[list[LabelledCall], list[LabelledCall]]:
    """Split by the request's text, so that no request is on both sides."""
    sides: tuple[list[LabelledCall], list[LabelledCall]] = [], []
    for call in calls:
        sides[is_held_out(salt + call.request.lower(), held_out_share)].append(call)
    return sides


def is_held_out(key: str, share: float) -> bool:
    digest = hashlib.sha256(key.encode(errors="replace")).digest()
    return int.from_bytes(digest[:2]) < share * 2**16


def mark_calls(model: CallModel, calls: Sequence[LabelledCall]) -> list[Mark]:
    """Mark what the model proposes for each call, given the right tool."""
    return [
        Mark(proposal.confidence, is_right(proposal.arguments, call.acceptable))
        for call in calls
        if (proposal := model.propose(call.request, [call.tool]))
    ]


def is_right(arguments: Mapping[str, Any], acceptable: Mapping[str, Sequence[Any]]) -> bool:
    """Exact, down to the case of each letter. Only 5 and 5.0 count as the same."""
    return arguments.keys() <= acceptable.keys() and all(
        any(is_same(arguments.get(key, MAY_BE_LEFT_OUT), each) for each in values)
        for key, values in acceptable.items()
    )


def is_same(value: Any, label: Any) -> bool:
    if isinstance(value, dict) and isinstance(label, dict):
        # A label may list the acceptable values again inside an object.
        is_listed = all(isinstance(each, list) for each in label.values())
        return value == label or (is_listed and is_right(value, label))
    if isinstance(value, list) and isinstance(label, list):
        return len(value) == len(label) and all(map(is_same, value, label))
    return bool(value == label) and isinstance(value, bool) == isinstance(label, bool)


def threshold_for(marks: Sequence[Mark], precision: float) -> float:
    """Return the lowest confidence at which the answers from there up are this precise.

    One imagined mistake is added, so that a short lucky run proves nothing.
    """
    threshold, right = NEVER, 0
    for count, mark in enumerate(sorted(marks, key=lambda m: (-m.confidence, m.is_right)), 1):
        right += mark.is_right
        if right / (count + 1) >= precision:
            threshold = mark.confidence
    return threshold
