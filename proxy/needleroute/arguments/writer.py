"""`CallWriter`: returns arguments only when they are likely, valid and taken from the request."""

import logging
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from needleroute.arguments.loading import Loaded, load_model
from needleroute.arguments.locations import NeedleLocation, locate
from needleroute.config import Config
from needleroute.policy.tool import Tool
from needleroute_runtime.calls import Proposal
from needleroute_runtime.grounding import is_grounded
from needleroute_runtime.tools import ToolSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class WrittenCall:
    tool: Tool
    arguments: dict[str, Any]
    confidence: float


class CallWriter:
    """Loads its model on first use. Without one it writes nothing, and `describe` says why."""

    def __init__(self, model_path: str | None, *, reference: bool) -> None:
        self._location = locate(model_path)
        self._reference = reference
        self._lock = threading.Lock()
        self._loaded: Loaded | None = None

    def write(self, request: str, candidates: Sequence[Tool]) -> WrittenCall | None:
        """Write a call to one of `candidates`, of which the likeliest comes first."""
        model = self.warm().model
        proposal = model.propose(request, candidates) if model and candidates else None
        if model is None or proposal is None or proposal.confidence < model.threshold:
            return None
        tool = candidates[proposal.candidate]
        if not is_usable(proposal, tool, request):
            return None
        return WrittenCall(tool, proposal.arguments, proposal.confidence)

    def scores(self, request: str, tools: Sequence[Tool]) -> list[float] | None:
        """Return the contrastive head's score for each tool, or None without a trained head."""
        model = self.warm().model if isinstance(self._location, NeedleLocation) else None
        return model.scores(request, tools) if model else None

    def describe(self) -> dict[str, Any]:
        loaded = self.warm()
        return {
            "model": str(self._location.bundle or self._location.setting),
            "kind": self._location.kind,
            "backend": loaded.backend,
            "reason": loaded.reason,
            "threshold": loaded.model and round(loaded.model.threshold, 3),
        }

    def warm(self) -> Loaded:
        with self._lock:
            if self._loaded is None:
                self._loaded = loaded = load_model(self._location, reference=self._reference)
                if loaded.reason:
                    outcome = "are filled on JAX" if loaded.model else "cannot be filled locally"
                    logger.warning("arguments %s: %s", outcome, loaded.reason)
            return self._loaded


def load_writer(config: Config, *, reference: bool) -> CallWriter:
    return CallWriter(config.needle.model_path, reference=reference)


def is_usable(proposal: Proposal, tool: ToolSpec, request: str) -> bool:
    from needleroute.schemas import validation_error

    arguments, schema = proposal.arguments, tool.input_schema
    return is_grounded(arguments, schema, request) and validation_error(schema, arguments) is None
