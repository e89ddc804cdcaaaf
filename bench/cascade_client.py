"""One contender of test_cascade.py, in a process of its own, since LiteLLM has its own venv.

Usage: cascade_client.py NAME URL. It reads a JSON prompt from each line and prints the answer.
"""

import asyncio
import json
import socket
import sys
from urllib.parse import urlsplit

MODELS = {"small": "fast_local", "medium": "balanced", "large": "frontier_reasoning"}
DEPLOYMENTS = [(group, f"{group}-{copy}") for group in MODELS for copy in "ab"]


def bare(url):
    """The provider's own time, which is taken off the others'."""
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port))

    def ask(prompt):
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}]})
        head = f"POST /chat/completions HTTP/1.1\r\ncontent-length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        reply = connection.recv(65536).partition(b"\r\n\r\n")[2]
        return json.loads(reply)["choices"][0]["message"]["content"]

    return ask


def needleroute(url, mode="sync", extra=None):
    """With budgets, breakers, the cache (every step misses) and receipts all at work."""
    from needleroute.cascade.engine import Cascade
    from needleroute.cascade.request import AgentStepRequest
    from needleroute.config import Config
    from needleroute.routing.router import Router

    common = {"provider": "openai", "base_url": url, "price": {"input": 1, "output": 5}}
    endpoints = [{"id": m, "model": m, "tier": MODELS[g], **common} for g, m in DEPLOYMENTS]
    section = {"endpoints": endpoints, "budgets": {"tenant_usd": 1e6, "workflow_usd": 1e6}}
    state = {"url": extra} if mode == "redis" else {}
    config = Config.model_validate({"cascade": section, "state": state})
    cascade = Router(config=config).cascade if mode == "learned" else Cascade(config)
    if mode == "async":
        run = asyncio.new_event_loop().run_until_complete
        return lambda prompt: run(cascade.aexecute_cascade(AgentStepRequest(prompt))).output
    return lambda prompt: cascade.execute_cascade(AgentStepRequest(prompt)).output


def litellm(url, mode="sync"):
    """With its defaults and fallbacks between the tiers: no cache, budgets or logging."""
    from litellm import Router

    common = {"api_base": url, "api_key": "none"}
    router = Router(
        model_list=[
            {"model_name": group, "litellm_params": {"model": f"openai/{model}", **common}}
            for group, model in DEPLOYMENTS
        ],
        fallbacks=[{"small": ["medium", "large"]}],
    )
    run = asyncio.new_event_loop().run_until_complete

    def ask(prompt):
        fields = {"model": "small", "messages": [{"role": "user", "content": prompt}]}
        answer = (
            run(router.acompletion(**fields)) if mode == "async" else router.completion(**fields)
        )
        return answer.choices[0].message.content

    return ask


if __name__ == "__main__":
    ask = globals()[sys.argv[1]](*sys.argv[2:])
    for line in sys.stdin:
        print(ask(json.loads(line)), flush=True)
