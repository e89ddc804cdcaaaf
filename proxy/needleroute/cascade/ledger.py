"""Budgets. A hop's worst case is charged before the call and corrected after it.

So parallel steps cannot overspend, and a hop whose process was killed stays charged in full.
"""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from needleroute.cascade.prices import to_nanos, to_usd
from needleroute.cascade.request import to_json
from needleroute.config.cascade import BudgetsConfig, Period
from needleroute.stores.state import Transaction

MAX_LISTED_ACCOUNTS = 100
GRACE_S = 86_400
"""An account outlives its period, so that hops still in flight can settle."""


class Charge(NamedTuple):
    nanos: int
    tokens: int


@dataclass(frozen=True, slots=True)
class Budget:
    """The caps of one tenant, or of one of its workflows, for the current period."""

    tenant: str
    workflow: str | None
    nanos: int | None
    tokens: int | None
    period: Period
    ends_at: float | None
    key: str

    def __str__(self) -> str:
        owner = f"tenant {self.tenant!r}"
        return owner if self.workflow is None else f"workflow {self.workflow!r} of {owner}"


def budgets_for(
    config: BudgetsConfig, tenant: str, workflow: str | None, now: float
) -> list[Budget]:
    usd, tokens = config.tenant_usd, config.tenant_tokens
    if (own := config.tenants.get(tenant)) is not None:
        usd = usd if own.usd is None else own.usd
        tokens = tokens if own.tokens is None else own.tokens
    hour = int(now // 3600)
    budgets = [_budget(tenant, None, usd, tokens, config.tenant_period, hour)]
    if workflow is not None:
        caps = (config.workflow_usd, config.workflow_tokens, config.workflow_period)
        budgets.append(_budget(tenant, workflow, *caps, hour))
    return budgets


@lru_cache(maxsize=1024)
def _budget(
    tenant: str,
    workflow: str | None,
    usd: float | None,
    tokens: int | None,
    period: Period,
    hour: int,
) -> Budget:
    ends_at = _end_of(period, datetime.fromtimestamp(hour * 3600, UTC))
    key = hashlib.sha256(to_json([tenant, workflow, period, ends_at])).hexdigest()[:32]
    nanos = None if usd is None else to_nanos(usd)
    return Budget(tenant, workflow, nanos, tokens, period, ends_at, f"account:{key}")


def _end_of(period: Period, hour: datetime) -> float | None:
    day = hour.replace(hour=0)
    ends = {
        "hour": hour + timedelta(hours=1),
        "day": day + timedelta(days=1),
        "week": day + timedelta(days=7 - day.weekday()),
        "month": (day.replace(day=1) + timedelta(days=32)).replace(day=1),
    }
    return ends[period].timestamp() if period in ends else None


@dataclass(slots=True)
class Account:
    """A budget and what has been charged to it, as of one transaction."""

    transaction: Transaction
    budget: Budget
    now: float
    nanos: int = field(init=False)
    tokens: int = field(init=False)
    """Both totals include the open reservations."""
    _holds: dict[str, list[Any]] = field(init=False)
    _is_new: bool = field(init=False)

    def __post_init__(self) -> None:
        record = self.transaction.get(self.budget.key)
        self._is_new = record is None
        self.nanos, self.tokens, holds = record or (0, 0, {})
        self._holds = {name: hold for name, hold in holds.items() if hold[2] > self.now}

    def spent(self) -> Charge:
        nanos, tokens = self.nanos, self.tokens
        for held_nanos, held_tokens, _ in self._holds.values():
            nanos, tokens = nanos - held_nanos, tokens - held_tokens
        return Charge(nanos, tokens)

    def utilization(self) -> float:
        caps = (self.budget.nanos, self.budget.tokens)
        if caps == (None, None):
            return 0
        pairs = zip(self.spent(), caps, strict=True)
        return max(used / cap if cap else 1 for used, cap in pairs if cap is not None)

    def has_room(self, charge: Charge, *, once_settled: bool = False) -> bool:
        nanos, tokens = self.spent() if once_settled else (self.nanos, self.tokens)
        return (self.budget.nanos is None or nanos + charge.nanos <= self.budget.nanos) and (
            self.budget.tokens is None or tokens + charge.tokens <= self.budget.tokens
        )

    def reserve(self, hold: str, charge: Charge, expires_at: float) -> None:
        self._holds[hold] = [*charge, expires_at]
        self._add(charge.nanos, charge.tokens)

    def settle(self, hold: str, charge: Charge) -> None:
        if (held := self._holds.pop(hold, None)) is not None:
            self._add(charge.nanos - held[0], charge.tokens - held[1])

    def status(self, soft_cap: float) -> dict[str, Any]:
        budget, spent, used = self.budget, self.spent(), self.utilization()
        ends = budget.ends_at and datetime.fromtimestamp(budget.ends_at, UTC).isoformat()
        return {
            "scope": "tenant" if budget.workflow is None else "workflow",
            "tenant_id": budget.tenant,
            "name": budget.workflow or budget.tenant,
            "state": "blocked" if used >= 1 else "downgraded" if used >= soft_cap else "ok",
            "utilization": round(used, 4),
            "spent_usd": to_usd(spent.nanos),
            "reserved_usd": to_usd(self.nanos - spent.nanos),
            "limit_usd": to_usd(budget.nanos),
            "spent_tokens": spent.tokens,
            "reserved_tokens": self.tokens - spent.tokens,
            "limit_tokens": budget.tokens,
            "period": budget.period,
            "resets_at": ends,
        }

    def _add(self, nanos: int, tokens: int) -> None:
        self.nanos += nanos
        self.tokens += tokens
        budget = self.budget
        ttl_s = budget.ends_at and budget.ends_at - self.now + GRACE_S
        self.transaction.put(budget.key, [self.nanos, self.tokens, self._holds], ttl_s)
        if self._is_new:
            self._is_new = False
            index = "tenants" if budget.workflow is None else "workflows"
            owner = [budget.tenant, budget.workflow]
            others = [other for other in self.transaction.get(index) or () if other != owner]
            self.transaction.put(index, [owner, *others][:MAX_LISTED_ACCOUNTS])


def recent_owners(transaction: Transaction) -> list[tuple[str, str | None]]:
    """The tenants, then the workflows, whose accounts were opened most recently."""
    lists = (transaction.get(index) or () for index in ("tenants", "workflows"))
    return [(tenant, workflow) for owners in lists for tenant, workflow in owners]
