"""An endpoint's circuit breaker and latency, shared through the store."""

from dataclasses import dataclass
from typing import Literal, Self

from needleroute.config.cascade import BreakerConfig
from needleroute.stores.state import Transaction

WINDOW = 20
LATENCY_SMOOTHING = 0.3
LATENCY_LIFETIME_S = 300
"""An older figure is dropped, or an endpoint that was slow once would never be tried again."""
MAX_WAIT_S = 3600
RECORD_LIFETIME_S = 30 * 86_400
OUTAGES = ("rate_limited", "server_error", "timeout", "unreachable", "bad_response")

State = Literal["CLOSED", "OPEN", "HALF_OPEN"]


@dataclass
class Health:
    """Times are seconds since the epoch, and always come from the caller."""

    open_until: float | None = None
    probe_until: float = 0
    recent: str = ""
    """The latest calls, oldest first: `x` for a failure and `.` for an answer."""
    latency_ms: float | None = None
    measured_at: float = 0
    requests: int = 0
    rate_limits: int = 0
    server_errors: int = 0
    timeouts: int = 0

    @classmethod
    def load(cls, transaction: Transaction, key: str) -> Self:
        return cls(**transaction.get(key) or {})

    def save(self, transaction: Transaction, key: str) -> None:
        transaction.put(key, vars(self), RECORD_LIFETIME_S)

    def state(self, now: float) -> State:
        if self.open_until is None:
            return "CLOSED"
        return "OPEN" if now < self.open_until else "HALF_OPEN"

    def wait_s(self, now: float) -> float:
        """How long until a call may be made; 0 if one may be made now."""
        if self.open_until is None:
            return 0
        if now < self.open_until:
            return self.open_until - now
        return 1 if now < self.probe_until else 0

    def expected_latency_ms(self, now: float) -> float | None:
        return self.latency_ms if now - self.measured_at < LATENCY_LIFETIME_S else None

    def measure(self, latency_ms: float, now: float) -> None:
        known = self.expected_latency_ms(now) or latency_ms
        self.latency_ms = known + LATENCY_SMOOTHING * (latency_ms - known)
        self.measured_at = now

    def record_answer(self, *, was_probe: bool) -> None:
        """Only the probe closes the breaker: any other answer was asked for before it opened."""
        if was_probe:
            self.open_until, self.recent = None, ""
        self.recent = (self.recent + ".")[-WINDOW:]

    def record_outage(
        self, kind: str, hint_s: float | None, config: BreakerConfig, now: float, *, was_probe: bool
    ) -> None:
        self.recent = (self.recent + "x")[-WINDOW:]
        self.rate_limits += kind == "rate_limited"
        self.server_errors += kind == "server_error"
        self.timeouts += kind == "timeout"
        keeps_failing = (
            self.recent.endswith("x" * config.failures) or self.recent.count("x") >= WINDOW / 2
        )
        if kind == "rate_limited" or was_probe or keeps_failing:
            has_hint = hint_s is not None and hint_s >= 0
            wait_s = min(hint_s or 0, MAX_WAIT_S) if has_hint else config.cooldown_s
            self.open_until = max(self.open_until or 0, now + wait_s)
