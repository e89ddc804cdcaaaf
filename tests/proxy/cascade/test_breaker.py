from concurrent.futures import ThreadPoolExecutor

import pytest

from needleroute.cascade.breaker import LATENCY_LIFETIME_S, Health
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import CascadeError
from needleroute.cascade.scripted.replies import Reply
from needleroute.config.cascade import BreakerConfig
from tests.support.cascade import path_of, wait_until

STEP = AgentStepRequest("hello", use_cache=False)


def states(cascade):
    return [endpoint["state"] for endpoint in cascade.health()]


def test_replicas_share_a_breaker_and_send_one_probe(build, tiers, provider, state, skip_time):
    one, two = build(*tiers, state=state), build(*tiers, state=state)
    provider.queue(Reply(status=429, headers={"retry-after": "600"}))
    one.execute_cascade(STEP)
    skip_time(500)
    assert path_of(two.execute_cascade(STEP)) == [("medium", "ok")]
    skip_time(101)
    assert states(two)[0] == "HALF_OPEN"

    provider.requests.clear()
    provider.queue(Reply(delay_s=60))
    with ThreadPoolExecutor() as pool:
        probe = pool.submit(one.execute_cascade, STEP)
        wait_until(lambda: provider.requests)
        assert path_of(two.execute_cascade(STEP)) == [("medium", "ok")]
        provider.closing.set()
    assert path_of(probe.result()) == [("small", "ok")]
    assert states(two)[0] == "CLOSED"


def test_every_hop_updates_its_own_breaker(build, tiers, provider, skip_time):
    cascade = build(*tiers)
    provider.default = lambda _: Reply(status=503)
    for expected in ("CLOSED", "CLOSED", "OPEN"):
        with pytest.raises(CascadeError):
            cascade.execute_cascade(STEP)
        assert states(cascade) == [expected] * 3

    with pytest.raises(CascadeError) as caught:
        cascade.execute_cascade(STEP)
    assert caught.value.hops == []
    assert 0 < caught.value.to_dict()["retry_after_s"] <= 30

    skip_time(31)
    provider.queue(Reply(), model="medium")
    cascade.execute_cascade(STEP)
    assert states(cascade) == ["OPEN", "CLOSED", "HALF_OPEN"]


def test_a_late_answer_does_not_close_an_open_breaker():
    health = Health()
    health.record_outage("rate_limited", 10, BreakerConfig(), now=0, was_probe=False)
    health.record_answer(was_probe=False)
    assert health.state(9) == "OPEN"


def test_a_flapping_endpoint_opens():
    health = Health()
    for _ in range(10):
        assert health.state(0) == "CLOSED"
        health.record_answer(was_probe=False)
        health.record_outage("timeout", None, BreakerConfig(), now=0, was_probe=False)
    assert health.state(0) == "OPEN"


@pytest.mark.parametrize(("hint", "wait"), [(float("nan"), 30), (-5, 30), (float("inf"), 3600)])
def test_absurd_wait_hints(hint, wait):
    health = Health()
    health.record_outage("rate_limited", hint, BreakerConfig(), now=0, was_probe=False)
    assert health.wait_s(0) == wait


def test_latency_is_smoothed_and_forgotten():
    health = Health()
    health.measure(100, now=0)
    health.measure(200, now=0)
    assert health.expected_latency_ms(1) == 130
    assert health.expected_latency_ms(LATENCY_LIFETIME_S) is None
