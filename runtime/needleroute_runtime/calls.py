"""What the models that write arguments have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from needleroute_runtime.tools import ToolSpec


@dataclass(frozen=True, slots=True)
class Proposal:
    """A call as a model wrote it, not yet checked against the schema."""

    candidate: int
    """The position of the tool among those offered."""
    arguments: dict[str, Any]
    confidence: float


class CallModel(Protocol):
    @property
    def threshold(self) -> float:
        """Proposals below this confidence are not to be used."""

    def propose(self, request: str, candidates: Sequence[ToolSpec]) -> Proposal | None: ...

    def scores(self, request: str, tools: Sequence[ToolSpec]) -> list[float] | None:
        """Return each tool's cosine with the request, or None without a trained head."""
