"""The rules that turn a ranking into a decision: what stays local, and what may run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from needleroute.config import Config
from needleroute.policy.risk import stricter
from needleroute.policy.tool import Tool
from needleroute.routing.results import DecidedBy, Decision, SearchResult

if TYPE_CHECKING:
    from needleroute.arguments.writer import CallWriter
    from needleroute.cascade.escalation import Choice, Usage

Arguments = Mapping[str, Any]
NO_PROVIDER = "no provider is configured"
# A tool counts as being in doubt if it is at least this likely, next to the first.
_IN_DOUBT = 0.1


@dataclass(frozen=True)
class Case:
    """One request on its way to a decision."""

    request: str
    supplied: Arguments | None
    found: SearchResult
    config: Config

    def decide_locally(self, threshold: float | None, writer: "CallWriter") -> Decision:
        if doubt := self._doubt(threshold):
            cause, reason = doubt
            return self._decision("undecided", None, None, cause, reason)
        first = self.found.hits[0]
        reason = f"confidence {self.found.confidence:.2f} reaches the threshold of {threshold:.2f}"
        close = [hit.tool for hit in self.found.hits if hit.score >= _IN_DOUBT * first.score]
        # A trained Needle head has no calibration of its own, so it can object but not decide.
        head = writer.scores(self.request, close) if len(close) > 1 else None
        if head and max(head) > head[0]:
            reason = f"Needle prefers {close[head.index(max(head))].id} to {first.tool.id}"
            return self._decision("undecided", None, None, "models_disagree", reason)
        arguments: Arguments | None = None
        if self.supplied is None and _takes_nothing(first.tool):
            arguments = {}
        elif self.supplied is None:
            call = writer.write(self.request, close)
            arguments = call.arguments if call and call.tool is first.tool else None
        return self._decision("local", first.tool, arguments, "confident", reason)

    def shortlist(self, local: Decision, need_arguments: bool) -> list[Tool]:
        """Return the tools to ask an LLM about, or none if there is nothing to ask."""
        if local.tool is None:
            return [hit.tool for hit in self.found.hits]
        lacks_arguments = local.arguments is None and self.supplied is None
        return [local.tool] if need_arguments and lacks_arguments else []

    def answered(self, local: Decision, choice: "Choice") -> Decision:
        decided_by: DecidedBy = "undecided" if choice.tool is None else "escalated"
        cause, reason = _why_escalated(local)
        reason = f"{reason}; {choice.reason}"
        return self._decision(
            decided_by, choice.tool, choice.arguments, cause, reason, choice.usage
        )

    def unanswered(self, local: Decision, failure: str) -> Decision:
        cause, reason = _why_escalated(local)
        return self._decision(local.decided_by, local.tool, None, cause, f"{reason}; {failure}")

    def _doubt(self, threshold: float | None) -> tuple[str, str] | None:
        found = self.found
        if not found.hits:
            return "no_match", "no tool matches the request"
        if found.confidence is None or threshold is None:
            if found.pending:
                return "indexing", "the tools are still being indexed"
            if found.backend == "keywords":
                return "no_model", "no model is loaded, so only keywords were compared"
            return "uncalibrated", "the embedding model has no calibrated confidence"
        if found.confidence < threshold:
            return (
                "low_confidence",
                f"confidence {found.confidence:.2f} is under the threshold of {threshold:.2f}",
            )
        tool = found.hits[0].tool
        if tool.risk == "destructive" and self.config.needle.always_escalate_destructive:
            return "destructive", f"{tool.id} is destructive, so it is not chosen locally"
        return None

    def _decision(
        self,
        decided_by: DecidedBy,
        tool: Tool | None,
        arguments: Arguments | None,
        cause: str,
        reason: str,
        usage: "Usage | None" = None,
    ) -> Decision:
        if tool is not None and self.supplied is not None:
            from needleroute.schemas import validation_error

            arguments = self.supplied
            if problem := validation_error(tool.input_schema, arguments):
                arguments, reason = None, f"{reason}; the arguments do not fit {tool.id}: {problem}"
        allowed = self.config.needle.execute
        is_allowed = tool is not None and stricter(allowed, tool.risk) == allowed
        return Decision(
            decided_by=decided_by,
            tool=tool,
            arguments=arguments,
            confidence=self._confidence_in(tool),
            reason=reason,
            cause=cause,
            candidates=self.found.hits,
            usage=usage,
            may_execute=is_allowed and arguments is not None,
            max_description=self.config.toolgate.phase1_max_desc,
        )

    def _confidence_in(self, tool: Tool | None) -> float | None:
        """An LLM may pick a tool other than the first, and must not borrow its confidence."""
        if (first := self.found.confidence) is not None:
            for hit in self.found.hits[1:]:
                if hit.tool is tool:
                    return round(min(hit.score, 1 - first), 4)
        return self.found.confidence


def _takes_nothing(tool: Tool) -> bool:
    open_keys = ("properties", "required", "$ref", "allOf", "anyOf", "oneOf")
    return not any(tool.input_schema.get(key) for key in open_keys)


def _why_escalated(local: Decision) -> tuple[str, str]:
    if local.tool is None:
        return local.cause, local.reason
    return "needs_arguments", f"{local.reason}, but the arguments could not be filled locally"
