"""The cascade's public face."""

import hashlib
import time
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from needleroute.cascade import complexity, receipts
from needleroute.cascade.breaker import Health
from needleroute.cascade.classifier import Classifier, Embed
from needleroute.cascade.endpoint import Endpoint, configured_endpoints
from needleroute.cascade.keys import Keyring
from needleroute.cascade.ledger import Account, budgets_for
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import StepResult
from needleroute.cascade.step import Step
from needleroute.config import Config, ConfigError
from needleroute.home import home
from needleroute.stores.state import Store, Transaction, open_store


class Cascade:
    """Asks the cheapest model that is likely to do, and a better one only when that fails.

    It is safe to share between threads and event loops. Making one opens nothing.
    """

    def __init__(
        self, config: Config, embed: Embed | None = None, *, folder: Path | None = None
    ) -> None:
        """`embed` is the ranker's `Router.embed`, on which the learned complexity head sits.

        `folder` holds the key and the SQLite state. It defaults to NEEDLEROUTE_HOME.
        """
        self.config = config.cascade
        self.endpoints = configured_endpoints(config)
        if not self.endpoints:
            raise ConfigError("the cascade needs `cascade.endpoints` or an `escalation` section")
        named = (endpoint for endpoint in self.endpoints if endpoint.id == self.config.baseline)
        self.baseline = next(named, max(self.endpoints, key=lambda endpoint: endpoint.level))
        self._state, self._folder = config.state, folder or home()
        self.keyring = Keyring(self._state, self._folder)
        embed = embed if self.config.learned_complexity else None
        self.classifier = Classifier(embed, self._folder)

    @classmethod
    def from_config(cls, config: Config, embed: Embed | None = None) -> Self | None:
        """Return None when no provider is configured."""
        return cls(config, embed) if config.cascade.endpoints or config.escalation else None

    def execute_cascade(self, request: AgentStepRequest) -> StepResult:
        """Answer one step. Raises `CascadeError`, `InvalidRequestError` or `StoreError`."""
        return Step(self, request).run()

    async def aexecute_cascade(self, request: AgentStepRequest) -> StepResult:
        """As `execute_cascade`. Cancelling returns at once, and starts no further hop."""
        return await Step(self, request).arun()

    def ask_json(self, prompt: str, schema: dict[str, Any], **fields: Any) -> Any:
        """Return a value that fits the schema. `fields` are those of `AgentStepRequest`."""
        request = AgentStepRequest(prompt, require_json_schema=schema, **fields)
        return self.execute_cascade(request).json()

    def classify(self, request: AgentStepRequest) -> complexity.Complexity:
        """Score a step from 0 to 1, and name the tier to start in. No provider is called."""
        return self.classifier.classify(request)

    def health(self) -> list[dict[str, Any]]:
        """Each endpoint's breaker, error counts and latency."""
        return self.store.view(lambda state: [_health(state, e) for e in self.endpoints])

    def budget_status(
        self, tenant_id: str = "default", workflow_id: str | None = "default"
    ) -> dict[str, Any]:
        """What the tenant, and its workflow if one is named, have spent in this period."""
        config, now = self.config.budgets, time.time()
        budgets = budgets_for(config, tenant_id, workflow_id, now)
        found = self.store.view(
            lambda state: [Account(state, b, now).status(config.soft_cap) for b in budgets]
        )
        states = {status["state"] for status in found}
        return {
            "allowed": "blocked" not in states,
            "soft_cap_downgrade": "downgraded" in states,
            **{status["scope"]: status for status in found},
        }

    def verify_receipts(self, anchor: str | None = None) -> receipts.Verification:
        return receipts.verify(self.store, self.keyring, anchor)

    @cached_property
    def store(self) -> Store:
        return open_store(self._state, self._folder)

    @cached_property
    def settings_digest(self) -> bytes:
        """A cached answer serves only the endpoints and settings that it came from."""
        settings = [
            (e.health_key, e.level, e.config.max_tokens, e.config.temperature)
            for e in self.endpoints
        ]
        return hashlib.sha256(repr(sorted(settings)).encode()).digest()

    def close(self) -> None:
        for endpoint in self.endpoints:
            endpoint.close()
        if "store" in vars(self):
            self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _health(state: Transaction, endpoint: Endpoint) -> dict[str, Any]:
    health, now = Health.load(state, endpoint.health_key), time.time()
    return {
        **endpoint.describe(),
        "state": health.state(now),
        "retry_after_s": round(health.wait_s(now), 3) or None,
        "error_rate": round(health.recent.count("x") / max(len(health.recent), 1), 3),
        "latency_ms": health.latency_ms and round(health.latency_ms, 1),
        "requests": health.requests,
        "rate_limits": health.rate_limits,
        "server_errors": health.server_errors,
        "timeouts": health.timeouts,
    }
