"""The cascade's own overhead, beside LiteLLM's Router, on one scripted loopback provider.

LiteLLM is kept in a venv of its own:

    uv venv .tools/litellm && uv pip install -p .tools/litellm 'litellm>=1.115,<2'
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from bench.harness import race, real_requests, real_tools, report
from needleroute.cascade.breaker import Health
from needleroute.cascade.ledger import Account, budgets_for
from needleroute.cascade.planner import Planner
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.scripted.replies import Reply
from needleroute.cascade.scripted.scenario import scripted_cascade
from needleroute.cascade.scripted.server import ScriptedProvider
from tests.support.proxies import Proxies
from tests.support.redis_server import RedisServer

CLIENT = Path(__file__).with_name("cascade_client.py")
LITELLM = Path(__file__).parents[1] / ".tools/litellm/bin/python"
STEPS = 320


def start(stack, folder, python, *arguments):
    """Return a function that has a new client process ask one prompt."""
    settings = {
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "NEEDLEROUTE_HOME": tempfile.mkdtemp(dir=folder),
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen([python, CLIENT, *arguments], env=os.environ | settings, **pipes)
    stack.enter_context(process)

    def ask(prompt):
        print(json.dumps(prompt), file=process.stdin, flush=True)
        assert process.stdout.readline() == "done\n"

    return ask


@pytest.mark.parametrize("words", [20, 200, 2000])
def test_step_overhead(benchmark, words, tmp_path):
    if not LITELLM.exists():
        pytest.skip("LiteLLM is not installed; see the top of this file")
    with ExitStack() as stack:
        url = stack.enter_context(ScriptedProvider(lambda _: Reply(text="done"))).url
        redis = stack.enter_context(RedisServer(tmp_path)).url
        clients = {
            "bare socket": (sys.executable, "bare", url),
            "needleroute sync": (sys.executable, "needleroute", url),
            "needleroute async": (sys.executable, "needleroute", url, "async"),
            "needleroute sync, Redis": (sys.executable, "needleroute", url, "redis", redis),
            "needleroute sync, learned head": (sys.executable, "needleroute", url, "learned"),
            "litellm sync": (LITELLM, "litellm", url),
            "litellm async": (LITELLM, "litellm", url, "async"),
        }
        contenders = {name: start(stack, tmp_path, *argv) for name, argv in clients.items()}
        times = race(benchmark, contenders, real_requests(STEPS, words), warmup=20)
    overhead = {name: row["p50"] - times["bare socket"]["p50"] for name, row in times.items()}
    peer = min(overhead["litellm sync"], overhead["litellm async"])
    del overhead["bare socket"]
    rows = {
        name: {"ms": ms, "times faster than LiteLLM": peer / ms} for name, ms in overhead.items()
    }
    report(benchmark, {f"{name} overhead": row for name, row in rows.items()})


@pytest.mark.parametrize("words", [20, 2000])
def test_step_over_mcp(benchmark, words, tmp_path):
    """The whole `route_agent_step` call, the provider's time included."""
    with ScriptedProvider() as provider, Proxies(tmp_path) as proxies:
        endpoint = provider.endpoint("model", price={"input": 1, "output": 5})
        proxies.configure(cascade={"endpoints": [endpoint]})

        def over(transport):
            client = proxies.client(transport)

            def ask(prompt):
                result = client.use("route_agent_step", prompt=f"{transport}: {prompt}")
                assert not result["structuredContent"]["cached"]

            return ask

        contenders = {transport: over(transport) for transport in ("stdio", "http")}
        race(benchmark, contenders, real_requests(STEPS, words))


def test_choosing_the_next_endpoint(benchmark):
    """Among six endpoints with two budgets, when the best one's breaker has just opened."""
    with scripted_cascade(ScriptedProvider()) as cascade:
        now, config = time.time(), cascade.config
        budgets = budgets_for(config.budgets, "tenant", "workflow", now)
        accounts = cascade.store.view(lambda state: [Account(state, b, now) for b in budgets])
        planner = Planner(config, cascade.endpoints, AgentStepRequest("hello"), 100, budgets, 0)
        health = {endpoint.id: Health() for endpoint in cascade.endpoints}
        health["small-a"].open_until = now + 60
        assert planner.choose(accounts, health, now).endpoint.id == "small-b"
        race(benchmark, {"choose": lambda _: planner.choose(accounts, health, now)}, range(5000))


@pytest.mark.parametrize("words", [3, 200, 2000])
def test_hand_made_complexity(benchmark, words):
    tools = list({tool["name"]: tool for tool in real_tools(20)}.values())
    requests = [AgentStepRequest(text, tools=tools) for text in real_requests(STEPS, words)]
    with scripted_cascade(ScriptedProvider()) as cascade:
        race(benchmark, {"classify, with 20 tools": cascade.classify}, requests)
