import json
import subprocess
import sys
from datetime import datetime

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from needleroute.cascade import receipts
from needleroute.cascade.ledger import Account, Charge, budgets_for
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import BudgetExceededError, CascadeError
from needleroute.cascade.scripted.replies import Reply
from needleroute.config.cascade import BudgetsConfig
from tests.support.cascade import path_of, wait_until

PER_TOKEN = {"input": 1000, "output": 1000}
WORKER = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from needleroute.cascade.engine import Cascade
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import BudgetExceededError
from needleroute.config import Config

cascade, count = Cascade(Config.model_validate(json.loads(sys.argv[1]))), int(sys.argv[2])

def step(_):
    try:
        cascade.execute_cascade(AgentStepRequest("hello", max_tokens=900, use_cache=False))
    except BudgetExceededError:
        pass

with ThreadPoolExecutor(count) as pool:
    list(pool.map(step, range(count)))
"""


def run(cascade, **fields):
    return cascade.execute_cascade(
        AgentStepRequest("hello", max_tokens=10, **{"use_cache": False, **fields})
    )


def start_worker(section, state, steps):
    config = json.dumps({"cascade": section, "state": state})
    return subprocess.Popen([sys.executable, "-c", WORKER, config, str(steps)])


def test_200_parallel_steps_in_two_processes_never_overspend(build, endpoint, provider, state):
    provider.default = lambda _: Reply(tokens=(20, 900), delay_s=0.05)
    metered, budgets = endpoint("m", price=PER_TOKEN), {"tenant_usd": 50}
    workers = [start_worker({"endpoints": [metered], "budgets": budgets}, state, 100) for _ in "ab"]
    assert [worker.wait() for worker in workers] == [0, 0]

    cascade = build(metered, budgets=budgets, state=state)
    tenant = cascade.budget_status()["tenant"]
    assert 45 < tenant["spent_usd"] <= 50
    assert tenant["reserved_usd"] == 0
    assert tenant["spent_usd"] == pytest.approx(0.92 * len(provider.requests))
    trail = receipts.latest(cascade.store, 200)
    assert tenant["spent_usd"] == pytest.approx(sum(r["total_cost_usd"] for r in trail))
    assert cascade.verify_receipts().problem is None


def test_a_killed_hop_stays_charged(build, endpoint, provider, state, skip_time):
    provider.queue(Reply(delay_s=60))
    metered, budgets = endpoint("m", price=PER_TOKEN), {"tenant_usd": 1}
    with start_worker({"endpoints": [metered], "budgets": budgets}, state, 1) as worker:
        wait_until(lambda: provider.requests)
        worker.kill()

    cascade = build(metered, budgets=budgets, state=state)
    reserved = cascade.budget_status()["tenant"]["reserved_usd"]
    assert reserved > 0.9
    with pytest.raises(BudgetExceededError, match="in flight"):
        run(cascade)
    skip_time(61)
    tenant = cascade.budget_status()["tenant"]
    assert (tenant["spent_usd"], tenant["reserved_usd"]) == (reserved, 0)


@pytest.mark.parametrize("cap", ["tenant_usd", "workflow_usd", "tenant_tokens", "workflow_tokens"])
def test_downgrade_at_80_percent_and_block_at_100(build, endpoint, provider, cap):
    pair = [endpoint("small", price=PER_TOKEN), endpoint("large", "frontier", price=PER_TOKEN)]
    cascade = build(*pair, budgets={cap: 1 if cap.endswith("usd") else 1000})
    provider.queue(Reply(tokens=(790, 9)), Reply(tokens=(1, 0)), Reply(text="", tokens=(1, 0)))
    assert path_of(run(cascade, tier="frontier", use_cache=True)) == [("large", "ok")]
    assert path_of(run(cascade, tier="frontier")) == [("large", "ok")]

    with pytest.raises(CascadeError, match="large: the budget's soft cap") as caught:
        run(cascade, tier="frontier")
    assert path_of(caught.value) == [("small", "empty")]
    assert caught.value.receipt.soft_cap_downgrade
    assert cascade.budget_status()["soft_cap_downgrade"]

    provider.queue(Reply(tokens=(199, 0)))
    run(cascade)
    for use_cache in (False, True):
        with pytest.raises(BudgetExceededError, match="used up"):
            run(cascade, tier="frontier", use_cache=use_cache)
    assert not cascade.budget_status()["allowed"]
    assert run(cascade, tenant_id="another").output


def test_a_lone_endpoint_keeps_working_past_the_soft_cap(build, endpoint, provider):
    provider.queue(Reply(tokens=(850, 0)))
    cascade = build(endpoint("m", "balanced"), budgets={"tenant_tokens": 1000})
    run(cascade)
    assert run(cascade).receipt.soft_cap_downgrade


def test_a_workflow_has_its_own_budget_and_periods_roll_over(build, tiers, provider, skip_time):
    provider.queue(Reply(tokens=(1000, 0)))
    cascade = build(*tiers, budgets={"workflow_tokens": 1000, "workflow_period": "week"})
    run(cascade, workflow_id="a")
    run(cascade, workflow_id="b")
    with pytest.raises(BudgetExceededError, match="workflow 'a'") as caught:
        run(cascade, workflow_id="a")
    skip_time(caught.value.retry_after_s + 1)
    assert run(cascade, workflow_id="a").output


def test_an_unknown_price_cannot_slip_past_a_budget(build, endpoint):
    with pytest.raises(CascadeError, match="price is unknown"):
        run(build(endpoint("unlisted", price=None), budgets={"tenant_usd": 5}))


@pytest.mark.parametrize(
    ("period", "end"),
    [
        ("hour", "2028-02-29T23:00Z"),
        ("day", "2028-03-01T00:00Z"),
        ("week", "2028-03-06T00:00Z"),
        ("month", "2028-03-01T00:00Z"),
        ("total", None),
    ],
)
def test_periods_follow_the_utc_calendar(period, end):
    now = datetime.fromisoformat("2028-02-29T22:30Z").timestamp()
    (budget,) = budgets_for(BudgetsConfig(tenant_period=period), "t", None, now)
    assert budget.ends_at == (end and datetime.fromisoformat(end).timestamp())


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 400)), max_size=30))
def test_the_counter_always_equals_what_was_settled(build, tiers, moves):
    store = build(*tiers).store
    (budget,) = budgets_for(BudgetsConfig(tenant_tokens=1000), "t", None, now=0)
    held, settled = {}, []

    def move(state, hold, amount):
        account = Account(state, budget, now=0)
        if hold in held:
            settled.append(min(amount, held.pop(hold)))
            for _ in range(2):  # Settling twice counts once.
                account.settle(hold, Charge(0, settled[-1]))
        elif account.has_room(Charge(0, amount)):
            held[hold] = amount
            account.reserve(hold, Charge(0, amount), expires_at=1)
        return Account(state, budget, now=0)

    store.update(lambda state: state.delete(budget.key))
    for hold, amount in moves:
        account = store.update(lambda state, move_=(str(hold), amount): move(state, *move_))
        assert account.spent().tokens == sum(settled)
        assert account.tokens == sum(settled) + sum(held.values()) <= 1000
