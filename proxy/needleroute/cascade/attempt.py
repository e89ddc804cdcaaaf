"""One hop: the request to an endpoint, the verdict on its answer, and the books afterwards."""

import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field

from needleroute.cascade.breaker import OUTAGES, Health
from needleroute.cascade.ledger import Account, Budget, Charge
from needleroute.cascade.prices import to_usd
from needleroute.cascade.providers.base import Answer, ProviderError, Tokens
from needleroute.cascade.providers.portable import from_answer, to_call
from needleroute.cascade.receipts import Hop
from needleroute.cascade.request import AgentStepRequest, to_json
from needleroute.cascade.selection import Option, estimated_tokens
from needleroute.cascade.validation import Rejection, rejection
from needleroute.config.cascade import BreakerConfig
from needleroute.stores.state import Transaction

MAX_DETAIL = 400
LEASE_MARGIN_S = 30
"""A reservation or a probe outlasts the time-out by this much before its process counts as dead."""

Check = Callable[[Answer], Rejection | None]


@dataclass(slots=True)
class Attempt:
    option: Option
    budgets: list[Budget]
    timeout_s: float
    is_probe: bool
    hold: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    outcome: str = "interrupted"
    detail: str = ""
    answer: Answer | None = None
    retry_after_s: float | None = None
    latency_ms: float = 0
    tokens: Tokens = field(init=False)
    is_estimate: bool = True

    def __post_init__(self) -> None:
        self.tokens = self.option.most_tokens

    def reserve(self, accounts: list[Account], health: Health, state: Transaction) -> None:
        expires_at = time.time() + self.timeout_s + LEASE_MARGIN_S
        for account in accounts:
            account.reserve(self.hold, self.option.most, expires_at)
        if self.is_probe:
            health.probe_until = expires_at
            health.save(state, self.option.endpoint.health_key)

    def make(self, request: AgentStepRequest, size_bytes: int, check: Check | None) -> None:
        try:
            answer = self.answer = from_answer(self._ask(request), request)
        except ProviderError as error:
            self.outcome, self.retry_after_s = error.kind, error.retry_after_s
            self.detail = " ".join(str(error).split())[:MAX_DETAIL]
            if error.kind != "timeout":  # A provider may bill an answer that we did not wait for.
                self.tokens, self.is_estimate = Tokens(), False
            return
        self.is_estimate = answer.tokens is None
        self.tokens = answer.tokens or self._estimate(answer, size_bytes)
        rejected = rejection(answer, request) or (check(answer) if check else None)
        self.outcome, self.detail = rejected or ("ok", "")

    def cost(self) -> int | None:
        return self.option.endpoint.cost(self.tokens) if self.tokens != Tokens() else 0

    def settle(self, state: Transaction, config: BreakerConfig) -> None:
        now, endpoint = time.time(), self.option.endpoint
        charge = Charge(self.cost() or 0, self.tokens.input + self.tokens.output)
        for budget in self.budgets:
            Account(state, budget, now).settle(self.hold, charge)
        health = Health.load(state, endpoint.health_key)
        health.requests += 1
        if self.is_probe:
            health.probe_until = 0
        if self.answer is not None or self.outcome == "timeout":
            health.measure(self.latency_ms, now)
        # One caller's tight SLA must not open the breaker for everybody.
        was_cut_short = self.outcome == "timeout" and self.timeout_s < endpoint.config.timeout_s
        if self.answer is not None:
            health.record_answer(was_probe=self.is_probe)
        elif self.outcome in OUTAGES and not was_cut_short:
            health.record_outage(
                self.outcome, self.retry_after_s, config, now, was_probe=self.is_probe
            )
        health.save(state, endpoint.health_key)

    def to_hop(self) -> Hop:
        endpoint = self.option.endpoint
        return Hop(
            endpoint_id=endpoint.id,
            tier=endpoint.config.tier,
            provider=endpoint.config.provider,
            model=endpoint.provider.model,
            outcome=self.outcome,
            latency_ms=round(self.latency_ms, 3),
            input_tokens=self.tokens.input,
            output_tokens=self.tokens.output,
            cost_usd=to_usd(self.cost()),
            estimated=self.is_estimate,
            confidence=self.answer.confidence if self.answer else None,
        )

    def _ask(self, request: AgentStepRequest) -> Answer:
        config, provider = self.option.endpoint.config, self.option.endpoint.provider
        provider.prepare()
        call = to_call(
            request, config, has_json_mode=provider.has_json_mode, timeout_s=self.timeout_s
        )
        started = time.perf_counter()
        try:
            return provider.complete(call)
        finally:
            self.latency_ms = (time.perf_counter() - started) * 1000

    def _estimate(self, answer: Answer, size_bytes: int) -> Tokens:
        output = min(estimated_tokens(len(output_bytes(answer))), self.option.most_tokens.output)
        return Tokens(estimated_tokens(size_bytes), output)


def output_bytes(answer: Answer) -> bytes:
    """The text, followed by the calls as JSON if there are any."""
    calls = [[call.name, call.arguments] for call in answer.tool_calls]
    return answer.text.encode() + (to_json(calls) if calls else b"")
