"""What every provider is given and gives back."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

from needleroute.cascade.request import Message, StepTool, ToolCall

Stop = Literal["complete", "truncated", "refused", "malformed"]
Failure = Literal[
    "rate_limited",
    "server_error",
    "timeout",
    "unreachable",
    "bad_response",
    "bad_request",
    "misconfigured",
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Call:
    """A request in the terms that every provider accepts."""

    system: str
    messages: list[Message]
    tools: list[StepTool]
    must_call_tool: bool
    json_schema: dict[str, Any] | None
    max_tokens: int
    temperature: float | None
    wants_confidence: bool
    timeout_s: float


class Tokens(NamedTuple):
    input: int = 0
    """All input tokens, cached ones included."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    @classmethod
    def reported(cls, *counts: Any) -> Self:
        """Check a provider's counts, since they go into the ledger."""
        if not all(isinstance(count, int) and 0 <= count < 10**9 for count in counts):
            raise ValueError("a token count is not a plausible whole number")
        return cls(*counts)


@dataclass(frozen=True, slots=True, kw_only=True)
class Answer:
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop: Stop = "complete"
    tokens: Tokens | None = None
    """None when the provider reported no usage."""
    confidence: float | None = None
    """The geometric mean of the tokens' probabilities, when the provider gave them."""


class ProviderError(Exception):
    def __init__(self, kind: Failure, detail: str, retry_after_s: float | None = None) -> None:
        super().__init__(detail)
        self.kind = kind
        self.retry_after_s = retry_after_s


class Provider(Protocol):
    """Makes exactly one request for each call, and raises only `ProviderError`."""

    has_json_mode: bool
    """Whether it takes a schema for the answer. If not, the answer is asked for as a tool call."""

    @property
    def model(self) -> str: ...

    def prepare(self) -> None:
        """Do the slow set-up, which must not count as the endpoint's latency."""

    def complete(self, call: Call) -> Answer: ...

    def close(self) -> None: ...


def failure_for_status(status: int) -> Failure:
    if status == 429:
        return "rate_limited"
    if status >= 500 or status in (408, 409, 424):
        return "server_error"
    return "bad_request" if status in (400, 413, 422) else "misconfigured"
