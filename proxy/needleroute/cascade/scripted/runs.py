"""Runs the demo and the benchmark, and sums up their receipts."""

import random
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from needleroute.cascade.engine import Cascade
from needleroute.cascade.receipts import Receipt
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import CascadeError
from needleroute.cascade.scripted import scenario
from needleroute.cascade.scripted.replies import Received, Reply
from needleroute.cascade.scripted.server import ScriptedProvider

RATE_LIMITED_SHARE = 0.03
BROKEN_JSON_SHARE = 0.1
REPEAT_EVERY = 5


def run_demo() -> dict[str, Any]:
    provider, found = ScriptedProvider(), []
    with scenario.scripted_cascade(provider) as cascade:
        for request, fault in scenario.demo_steps():
            if fault is not None:
                provider.queue(fault)
            found.append(_receipt(cascade, request))
        return {**_summary(cascade, found), "steps": [receipt.to_dict() for receipt in found]}


def run_benchmark(count: int, seed: int = 0) -> dict[str, Any]:
    faults = random.Random(f"faults {seed}")

    def reply(request: Received) -> Reply:
        provider.requests.clear()
        if faults.random() < RATE_LIMITED_SHARE:
            return scenario.rate_limit(wait_ms=5)
        is_small_json = request.model.startswith("small") and "response_format" in request.body
        is_broken = is_small_json and faults.random() < BROKEN_JSON_SHARE
        return scenario.BROKEN_JSON if is_broken else Reply()

    provider, found, step_ms, engine_ms = ScriptedProvider(reply), [], [], []
    seen, wrong_hits = set(), 0
    with scenario.scripted_cascade(provider) as cascade:
        for request in _workload(count, random.Random(seed)):
            started = time.perf_counter()
            found.append(receipt := _receipt(cascade, request))
            elapsed_ms = (time.perf_counter() - started) * 1000
            if receipt.hops:
                step_ms.append(elapsed_ms)
                engine_ms.append(elapsed_ms - sum(hop.latency_ms for hop in receipt.hops))
            wrong_hits += receipt.cache == "hit" and request.prompt not in seen
            seen.add(request.prompt)
        return {
            **_summary(cascade, found),
            "wrong_cache_hits": wrong_hits,
            "engine_ms": _percentiles(engine_ms),
            "step_ms": _percentiles(step_ms),
        }


def _workload(count: int, chance: random.Random) -> Iterator[AgentStepRequest]:
    """The demo's steps, each made unique by a number. Every fifth repeats an earlier one."""
    templates = [step.request for step in scenario.demo_steps()]
    made: list[AgentStepRequest] = []
    for number in range(1, count + 1):
        if number % REPEAT_EVERY == 0:
            yield chance.choice(made)
        else:
            template = chance.choice(templates)
            fields = {
                "prompt": f"{template.prompt} (case {number})",
                "workflow_id": f"w{number // 20}",
            }
            made.append(template.model_copy(update=fields))
            yield made[-1]


def _receipt(cascade: Cascade, request: AgentStepRequest) -> Receipt:
    try:
        return cascade.execute_cascade(request).receipt
    except CascadeError as error:
        return error.receipt


def _summary(cascade: Cascade, found: list[Receipt]) -> dict[str, Any]:
    cost = sum(receipt.total_cost_usd or 0 for receipt in found)
    baseline = sum(receipt.baseline_cost_usd or 0 for receipt in found)
    faults = [(h.outcome, r.status) for r in found for h in r.hops if h.outcome != "ok"]
    return {
        "scripted": True,
        "note": scenario.LABEL,
        "requests": len(found),
        "completed": sum(receipt.status == "ok" for receipt in found),
        "cache_hits": sum(receipt.cache == "hit" for receipt in found),
        "faults": Counter(outcome for outcome, _ in faults),
        "recovered": Counter(outcome for outcome, status in faults if status == "ok"),
        "final_tiers": Counter(receipt.final_tier for receipt in found if receipt.final_tier),
        "baseline_endpoint_id": cascade.baseline.id,
        "baseline_cost_usd": round(baseline, 9),
        "total_cost_usd": round(cost, 9),
        "saved_share": round(1 - cost / baseline, 4) if baseline else None,
        "receipts_verified": cascade.verify_receipts().receipts,
    }


def _percentiles(times: list[float]) -> dict[str, float]:
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return {f"p{share}": round(cuts[share - 1], 3) for share in (50, 95, 99)}
