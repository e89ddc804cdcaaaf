"""Two `serve --http` processes with separate homes, on one real Redis."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.scripted.replies import Reply
from tests.support.proxies import Proxies, error_of, puppet
from tests.support.redis_server import RedisServer
from tests.support.wire_client import HttpClient

TOKEN = "a-token-for-acme-only"


@pytest.fixture
def redis(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


def test_two_replicas_act_as_one(redis, provider, endpoint, tmp_path_factory):
    metered = {"price": {"input": 0, "output": 1000}, "max_tokens": 1000}
    settings = {
        "cascade": {
            "endpoints": [endpoint("first", quality=1, **metered), endpoint("second", **metered)],
            "budgets": {"tenant_usd": 10},
        },
        "state": {"url": redis.url},
        "server": {"tokens": [{"token": TOKEN, "tenant": "acme"}]},
    }
    provider.default = lambda _: Reply(tokens=(5, 1000))
    with Proxies(tmp_path_factory.mktemp("a")) as a, Proxies(tmp_path_factory.mktemp("b")) as b:
        ports = [host.configure(puppet(), **settings).http() for host in (a, b)]
        one, two = (HttpClient(port, TOKEN, era="modern").shake_hands() for port in ports)

        def use(client, name, **arguments):
            return client.use(name, **arguments)["structuredContent"]

        provider.queue(Reply(status=429, headers={"retry-after": "600"}))
        step = use(one, "route_agent_step", prompt="hello", tenant_id="somebody else")
        assert step["receipt"]["tenant_id"] == "acme"
        assert use(two, "route_agent_step", prompt="hello")["cached"]
        assert use(two, "inspect_endpoint_health")["endpoints"][0]["state"] == "OPEN"

        redis.stop()
        asked = len(provider.requests)
        assert "Redis" in error_of(one.use("route_agent_step", prompt="is anybody there"))
        assert one.found("echo")
        assert len(provider.requests) == asked
        redis.start()

        def spend(number):
            client = HttpClient(ports[number % 2], TOKEN, era="modern")
            return use(client, "route_agent_step", prompt=f"step {number}").get("error")

        with ThreadPoolExecutor(30) as pool:
            errors = list(pool.map(spend, range(30)))
        assert (errors.count(None), errors.count("budget_exceeded")) == (9, 21)
        assert use(two, "check_budget_status")["tenant"]["spent_usd"] == 10
        verdict = json.loads(b.run("receipts", "verify", "--json").stdout)
        assert (verdict["ok"], verdict["receipts"]) == (True, 11)


def test_an_answer_outlives_a_store_that_fails_during_its_hop(redis, provider, build, tiers):
    provider.default = lambda _: redis.stop() or Reply(text="paid for")
    cascade = build(*tiers, state={"url": redis.url})
    result = cascade.execute_cascade(AgentStepRequest("hello"))
    assert (result.output, result.receipt.sequence) == ("paid for", None)
    redis.start()
    assert cascade.budget_status()["tenant"]["reserved_usd"] > result.total_cost_usd
