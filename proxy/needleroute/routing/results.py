"""What searching and routing answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from needleroute.policy.tool import Tool

if TYPE_CHECKING:
    from needleroute.cascade.escalation import Usage

DecidedBy = Literal["local", "escalated", "undecided"]


@dataclass(frozen=True)
class Backend:
    name: str
    """`onnx`, `jax` or `keywords`."""
    reason: str
    """Why the fast path is not in use, or what had to be repaired. Empty if all is well."""
    model: str


@dataclass(frozen=True, slots=True)
class Hit:
    tool: Tool
    score: float


@dataclass(frozen=True, slots=True)
class SearchResult:
    hits: list[Hit]
    confidence: float | None
    """The calibrated probability that the first tool is right, or None if there is none to give."""
    pending: list[str]
    backend: str


@dataclass(frozen=True, kw_only=True)
class Decision:
    decided_by: DecidedBy
    tool: Tool | None = None
    arguments: Mapping[str, Any] | None = None
    confidence: float | None
    reason: str
    cause: str
    """Why it was or was not decided locally, as a short code for the metrics."""
    candidates: list[Hit]
    usage: "Usage | None" = None
    may_execute: bool = False
    """The arguments are known and the tool's risk class lets `route` run it."""
    max_description: int = field(default=200, repr=False)

    def to_dict(self) -> dict[str, Any]:
        tool = self.tool
        return {
            "decided_by": self.decided_by,
            "tool": tool and {"id": tool.id, "server": tool.server, "name": tool.name},
            "arguments": self.arguments,
            "confidence": self.confidence,
            "reason": self.reason,
            "candidates": [hit_to_dict(hit, self.max_description) for hit in self.candidates],
        }


def hit_to_dict(hit: Hit, max_description: int) -> dict[str, Any]:
    tool = hit.tool
    description = tool.description
    if len(description) > max_description:
        description = description[: max_description - 1].rstrip() + "…"
    return {
        "id": tool.id,
        "server": tool.server,
        "name": tool.name,
        "description": description,
        "inputSchema": tool.input_schema,
        "risk": tool.risk,
        "score": round(hit.score, 4),
    }
