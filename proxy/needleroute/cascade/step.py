"""One step from start to finish: the cache, the hops, and the receipt."""

import hashlib
import logging
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

from needleroute.cascade import receipts
from needleroute.cascade.attempt import Attempt, Check, output_bytes
from needleroute.cascade.cache import Cached, CacheEntry
from needleroute.cascade.endpoint import Endpoint
from needleroute.cascade.ledger import Account, budgets_for
from needleroute.cascade.planner import DeadEnd, Planner, exhausted
from needleroute.cascade.prices import to_usd
from needleroute.cascade.providers.base import Answer
from needleroute.cascade.request import (
    MAX_REQUEST_BYTES,
    AgentStepRequest,
    InvalidRequestError,
    to_json,
)
from needleroute.cascade.results import BudgetExceededError, CascadeError, StepResult
from needleroute.cascade.threads import in_thread
from needleroute.cascade.validation import check_output_schema
from needleroute.config.cascade import TIERS
from needleroute.stores.sqlite import StoreError
from needleroute.stores.state import T, Transaction

if TYPE_CHECKING:
    from needleroute.cascade.engine import Cascade

log = logging.getLogger(__name__)


class Step:
    def __init__(
        self,
        cascade: "Cascade",
        request: AgentStepRequest,
        *,
        check: Check | None = None,
        in_workflow: bool = True,
    ) -> None:
        """`check` may reject answers that pass validation. Outside a workflow, the tenant pays."""
        self._cascade, self._request, self._check = cascade, request, check
        context = request.context()
        whole = to_json(request.prompt) + context
        self._size_bytes = len(whole)
        if self._size_bytes > MAX_REQUEST_BYTES:
            raise InvalidRequestError(f"the request is over {MAX_REQUEST_BYTES:,} bytes")
        now, config = time.time(), cascade.config
        workflow = request.workflow_id if in_workflow else None
        self._budgets = budgets_for(config.budgets, request.tenant_id, workflow, now)
        self._entry = None
        if config.cache.enabled and request.use_cache:
            context += cascade.settings_digest
            self._entry = CacheEntry(config.cache, cascade.keyring, request, context)
        self._receipt = receipts.Receipt(
            created_at=round(now, 3),
            tenant_id=request.tenant_id,
            workflow_id=workflow,
            step_id=request.step_id,
            baseline_endpoint_id=cascade.baseline.id,
            prompt_sha256=hashlib.sha256(whole).hexdigest(),
        )
        self._unsettled: Attempt | None = None
        self._cost: int | None = 0
        self._is_cancelled = False

    async def arun(self) -> StepResult:
        """When cancelled, the hop in flight still finishes on its thread, so that it is settled."""
        try:
            return await in_thread(self.run)
        finally:
            self._is_cancelled = True

    def run(self) -> StepResult:
        if (result := self._from_cache()) is not None:
            return result
        planner = self._plan()
        wanted_level = planner.level
        try:
            ending = self._climb(planner)
        except BaseException:
            self._finish()
            raise
        if isinstance(ending, DeadEnd):
            self._finish()
            self._fail(ending)
        answer, endpoint = ending
        self._describe(answer, endpoint)
        if endpoint.level >= wanted_level:
            self._finish(Cached(answer, endpoint.health_key))
        else:  # An answer that a limit or an outage forced on us must not outlive its cause.
            self._receipt.notes.append("answered by a lower tier than the step called for")
            self._finish()
        return StepResult(answer.text, answer.tool_calls, False, self._receipt)

    def _from_cache(self) -> StepResult | None:
        entry, cascade = self._entry, self._cascade
        if entry is None:
            return None
        cached, is_near = cascade.store.view(lambda s: (entry.get(s), entry.is_near_miss(s)))
        self._receipt.cache = "near_miss" if is_near else "miss"
        if cached is None or (self._check and self._check(cached.answer)):
            return None

        def serve(state: Transaction) -> DeadEnd | None:
            now = time.time()
            if end := exhausted([Account(state, budget, now) for budget in self._budgets]):
                return end
            receipts.append(state, cascade.keyring, self._receipt)
            return None

        self._receipt.cache = "hit"
        source = next(e for e in cascade.endpoints if e.health_key == cached.endpoint_key)
        self._describe(cached.answer, source)
        if end := cascade.store.update(serve):
            self._fail(end)
        return StepResult(cached.answer.text, cached.answer.tool_calls, True, self._receipt)

    def _plan(self) -> Planner:
        cascade, request = self._cascade, self._request
        if request.require_json_schema is not None:
            check_output_schema(request.require_json_schema)
        tier = request.tier
        if tier is None:
            levels = {endpoint.level for endpoint in cascade.endpoints}
            complexity = cascade.classifier.classify(request, among=levels)
            tier, self._receipt.complexity_score = complexity.tier, complexity.score
        planner = Planner(
            cascade.config,
            cascade.endpoints,
            request,
            self._size_bytes,
            self._budgets,
            TIERS.index(tier),
        )
        self._receipt.initial_tier = TIERS[planner.level]
        return planner

    def _climb(self, planner: Planner) -> tuple[Answer, Endpoint] | DeadEnd:
        while not self._is_cancelled:
            attempt = self._commit(planner.reserve_next)
            self._receipt.soft_cap_downgrade = planner.is_downgraded
            if isinstance(attempt, DeadEnd):
                return attempt
            self._unsettled = attempt
            try:
                attempt.make(self._request, self._size_bytes, self._check)
            finally:
                self._add_hop(attempt)
            if attempt.outcome == "ok" and attempt.answer is not None:
                return attempt.answer, attempt.option.endpoint
            planner.record(attempt)
        return DeadEnd({"step": "it was cancelled"})

    def _commit(self, change: Callable[[Transaction], T]) -> T:
        """Settle the last hop in the same transaction as the next change."""

        def both(state: Transaction) -> T:
            self._cascade.keyring.key(state)  # Nothing is spent that could not be signed for.
            if self._unsettled is not None:
                self._unsettled.settle(state, self._cascade.config.breaker)
            return change(state)

        result = self._cascade.store.update(both)
        self._unsettled = None
        return result

    def _add_hop(self, attempt: Attempt) -> None:
        receipt, cost = self._receipt, attempt.cost()
        receipt.hops.append(attempt.to_hop())
        receipt.input_tokens += attempt.tokens.input
        receipt.output_tokens += attempt.tokens.output
        self._cost = None if cost is None or self._cost is None else self._cost + cost
        receipt.total_cost_usd = to_usd(self._cost)

    def _describe(self, answer: Answer, endpoint: Endpoint) -> None:
        receipt = self._receipt
        receipt.status = "ok"
        receipt.selected_endpoint_id, receipt.final_tier = endpoint.id, endpoint.config.tier
        receipt.tool_calls = [call.name for call in answer.tool_calls]
        receipt.confidence = answer.confidence
        receipt.output_sha256 = hashlib.sha256(output_bytes(answer)).hexdigest()
        baseline = self._cascade.baseline.cost(answer.tokens) if answer.tokens else None
        receipt.baseline_cost_usd = to_usd(baseline)
        if baseline is not None and self._cost is not None:
            receipt.cost_saved_usd = to_usd(baseline - self._cost)
        if self._request.min_confidence and answer.confidence is None:
            receipt.notes.append("min_confidence was not checked: the endpoint gave no logprobs")
        if endpoint.config.provider == "mock":
            receipt.notes.append("mock provider: no model was called")

    def _finish(self, cached: Cached | None = None) -> None:
        """If the store has failed meanwhile, the reservation stands and the answer is kept."""
        receipt = self._receipt

        def finish(state: Transaction) -> None:
            receipts.append(state, self._cascade.keyring, receipt)
            if cached is not None and self._entry is not None:
                self._entry.put(state, cached)

        if receipt.hops:
            try:
                self._commit(finish)
            except StoreError as error:
                log.warning("A step's receipt could not be stored: %s", error)
                receipt.sequence, receipt.hmac_sha256_signature = None, ""
                receipt.notes.append("the state store failed, so this receipt is not in the chain")

    def _fail(self, end: DeadEnd) -> NoReturn:
        why = "; ".join(f"{name}: {reason}" for name, reason in end.reasons.items())
        facts = (self._receipt, end.reasons, end.retry_after_s)
        if end.is_over_budget:
            raise BudgetExceededError(f"over budget. {why}", "budget_exceeded", *facts)
        if self._receipt.hops:
            raise CascadeError(f"no endpoint gave a valid answer. {why}", "all_failed", *facts)
        raise CascadeError(f"no endpoint can take the step. {why}", "no_endpoint", *facts)
