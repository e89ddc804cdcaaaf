"""A step's way through the endpoints, within its constraints, its budgets and their breakers."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from needleroute.cascade.attempt import Attempt
from needleroute.cascade.breaker import Health
from needleroute.cascade.endpoint import Endpoint
from needleroute.cascade.ledger import Account, Budget
from needleroute.cascade.prices import to_nanos, to_usd
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.selection import Option, able_endpoints, expected_latency_ms, ranked
from needleroute.config.cascade import TIERS, CascadeConfig
from needleroute.stores.state import Transaction

SETTLING_WAIT_S = 1.0


@dataclass(slots=True)
class DeadEnd:
    """Why no endpoint can be asked."""

    reasons: dict[str, str] = field(default_factory=dict)
    retry_after_s: float | None = None
    is_over_budget: bool = False

    def add(self, name: str, reason: str, wait_s: float | None = None) -> None:
        self.reasons[name] = reason
        if wait_s is not None:
            self.retry_after_s = min(round(wait_s, 3), self.retry_after_s or math.inf)


def exhausted(accounts: Sequence[Account]) -> DeadEnd | None:
    for account in accounts:
        if account.utilization() >= 1:
            end = DeadEnd(is_over_budget=True)
            end.add("budget", f"the budget of {account.budget} is used up", _until_reset(account))
            return end
    return None


class Planner:
    def __init__(
        self,
        config: CascadeConfig,
        endpoints: Sequence[Endpoint],
        request: AgentStepRequest,
        size_bytes: int,
        budgets: list[Budget],
        level: int,
    ) -> None:
        self._config = config
        self._request = request
        self._budgets = budgets
        needs_price = request.max_cost_usd is not None or any(b.nanos is not None for b in budgets)
        self._options, self._excluded = able_endpoints(
            endpoints, request, size_bytes, needs_price=needs_price
        )
        levels = sorted({endpoint.level for endpoint in endpoints})
        self.level = next((found for found in levels if found >= level), levels[-1])
        self._downgraded_level = levels[max(levels.index(self.level) - 1, 0)]
        self._lowest_level = 0
        self.is_downgraded = False
        self.attempts: list[Attempt] = []

    def reserve_next(self, state: Transaction) -> Attempt | DeadEnd:
        """Choose an endpoint, and charge its worst case to the budgets."""
        now = time.time()
        accounts = [Account(state, budget, now) for budget in self._budgets]
        if (end := exhausted(accounts)) is not None:
            return end
        soft_cap = self._config.budgets.soft_cap
        self.is_downgraded = any(account.utilization() >= soft_cap for account in accounts)
        health = {o.endpoint.id: Health.load(state, o.endpoint.health_key) for o in self._options}
        choice = self.choose(accounts, health, now)
        if isinstance(choice, DeadEnd):
            return choice
        own = health[choice.endpoint.id]
        timeout_s = min(choice.endpoint.config.timeout_s, self._time_left_ms() / 1000)
        attempt = Attempt(choice, self._budgets, timeout_s, own.state(now) == "HALF_OPEN")
        attempt.reserve(accounts, own, state)
        return attempt

    def choose(
        self, accounts: Sequence[Account], health: dict[str, Health], now: float
    ) -> Option | DeadEnd:
        tried = {attempt.option.endpoint.id: attempt for attempt in self.attempts}
        end = DeadEnd(dict.fromkeys(tried, ""))  # The hops come first, in their order.
        for option in ranked(self._options, health, self.level, self._config, now):
            name = option.endpoint.id
            wait_s = health[name].wait_s(now) or None
            if name in tried:
                end.add(name, f"{tried[name].outcome} ({tried[name].detail})", wait_s)
            elif reason := self._broken_constraint(option, health[name], now):
                end.add(name, reason)
            elif wait_s:
                end.add(name, f"its circuit breaker is open for {wait_s:.3g} s more", wait_s)
            elif short := next((a for a in accounts if not a.has_room(option.most)), None):
                end.is_over_budget = True
                end.add(name, *_shortfall(short, option))
            else:
                return option
        end.reasons |= self._excluded
        return end

    def record(self, attempt: Attempt) -> None:
        """After an outage the tier's peers come next; after a bad answer, a higher tier."""
        self.attempts.append(attempt)
        if attempt.answer is not None:
            self._lowest_level = attempt.option.endpoint.level
            self.level = self._lowest_level + 1

    def _broken_constraint(self, option: Option, health: Health, now: float) -> str | None:
        endpoint, request = option.endpoint, self._request
        if endpoint.level < self._lowest_level:
            return "a higher tier has already given a bad answer"
        if self.is_downgraded and endpoint.level > self._downgraded_level:
            return f"the budget's soft cap allows no tier above {TIERS[self._downgraded_level]}"
        if request.max_cost_usd is not None:
            most = option.most.nanos + sum(attempt.cost() or 0 for attempt in self.attempts)
            if most > to_nanos(request.max_cost_usd):
                return f"the step could cost ${to_usd(most):.6f} at max_tokens, over max_cost_usd"
        latency_ms = expected_latency_ms(endpoint, health, now)
        if latency_ms >= self._time_left_ms():
            return f"latency_sla_ms leaves too little time; it takes about {latency_ms:.0f} ms"
        return None

    def _time_left_ms(self) -> float:
        waited_ms = sum(attempt.latency_ms for attempt in self.attempts)
        return (self._request.latency_sla_ms or math.inf) - waited_ms


def _shortfall(account: Account, option: Option) -> tuple[str, float | None]:
    if account.has_room(option.most, once_settled=True):
        return f"steps in flight have reserved the budget of {account.budget}", SETTLING_WAIT_S
    most = f"${to_usd(option.most.nanos):.6f} and {option.most.tokens} tokens"
    return f"the budget of {account.budget} has no room for up to {most}", _until_reset(account)


def _until_reset(account: Account) -> float | None:
    return account.budget.ends_at and account.budget.ends_at - account.now
