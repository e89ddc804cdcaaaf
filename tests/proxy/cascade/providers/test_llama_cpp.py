"""The cascade against a real model. SmolLM2-135M proves the protocol, not quality."""

import subprocess
from pathlib import Path

import pytest
import urllib3

from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import CascadeError
from tests.support.cascade import path_of, wait_until
from tests.support.redis_server import free_port

TOOLS = Path(__file__).parents[4] / ".tools"
SERVER, MODEL = TOOLS / "llama/bin/llama-server", TOOLS / "smollm2.gguf"


@pytest.fixture(scope="module")
def llama():
    if not (SERVER.exists() and MODEL.exists()):
        pytest.skip("llama.cpp or its model is missing; run .ci/install/cascade.sh")
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c 512 -t 1 -np 1 --jinja --offline --log-disable"
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert server.poll() is None
        try:
            return urllib3.request("GET", f"{url}/health", retries=False).status == 200
        except urllib3.exceptions.HTTPError:
            return False

    with subprocess.Popen([SERVER, "-m", MODEL, *options.split()]) as server:
        try:
            wait_until(is_ready)
            yield {
                "id": "llama",
                "tier": "fast_local",
                "provider": "openai",
                "base_url": f"{url}/v1",
                "model": "smollm2",
                "price": {"input": 0, "output": 0},
                "temperature": 0,
                "max_tokens": 48,
                "timeout_s": 120,
            }
        finally:
            server.kill()


def test_json_output_usage_and_confidence(build, llama):
    city = {"enum": ["Paris", "Rome"]}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    schema["additionalProperties"] = False
    request = AgentStepRequest("What is the capital of France?", schema=schema, min_confidence=1e-9)
    cascade = build(llama)

    result = cascade.execute_cascade(request)

    assert result.json()["city"] in city["enum"]
    (hop,) = result.receipt.hops
    assert not hop.estimated
    assert hop.input_tokens > hop.output_tokens > 0
    assert 0 < hop.confidence < 1
    assert cascade.execute_cascade(request).cached
    assert cascade.verify_receipts().receipts == 2


def test_a_cut_off_answer_moves_up_a_tier(build, llama, endpoint):
    cascade = build(llama | {"max_tokens": 2}, endpoint("scripted", "balanced"))
    result = cascade.execute_cascade(AgentStepRequest("Tell me a long story."))
    assert path_of(result) == [("llama", "truncated"), ("scripted", "ok")]


def test_an_overflowing_context_is_reported(build, llama):
    with pytest.raises(CascadeError, match=r"bad_request.*context"):
        build(llama).execute_cascade(AgentStepRequest("word " * 1000))
