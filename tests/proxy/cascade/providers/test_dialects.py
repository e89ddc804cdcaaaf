"""What holds for every provider, and the traps of each."""

import json
import re
import time
from email.utils import formatdate

import pytest

from needleroute.cascade.providers import open_provider
from needleroute.cascade.providers.credentials import api_key
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.results import CascadeError
from needleroute.cascade.scripted.replies import Reply
from needleroute.config.cascade import ProviderConfig
from tests.support.cascade import SCHEMA, path_of
from tests.support.redis_server import free_port

HELLO = AgentStepRequest("hello")
every_dialect = pytest.mark.parametrize("dialect", ["bedrock", "openai", "anthropic"])


def failure(cascade, request=HELLO):
    with pytest.raises(CascadeError) as caught:
        cascade.execute_cascade(request)
    return caught.value


def body(**fields):
    return Reply(body=json.dumps(fields).encode())


@every_dialect
def test_every_error_is_asked_once_and_only_outages_count(build, endpoint, provider, dialect):
    cascade = build(endpoint("m", provider=dialect), breaker={"failures": 20})
    outcomes = {
        400: "bad_request",
        403: "misconfigured",
        404: "misconfigured",
        **dict.fromkeys([408, 424, 500, 503, 529], "server_error"),
        429: "rate_limited",
    }
    for status, outcome in outcomes.items():
        provider.queue(Reply(status=status, text="the provider's words"))
        error = failure(cascade)
        assert path_of(error) == [("m", outcome)]
        assert "the provider's words" in str(error)
    assert len(provider.requests) == len(outcomes)
    (health,) = cascade.health()
    assert (health["state"], health["server_errors"], health["rate_limits"]) == ("OPEN", 5, 1)
    assert cascade.budget_status()["tenant"]["spent_usd"] == 0


@pytest.mark.parametrize(
    ("dialect", "reply"),
    [
        ("bedrock", {"headers": {"x-amz-retry-after": "900000"}}),
        (
            "bedrock",
            {"headers": {"x-amzn-ErrorType": "ModelNotReadyException", "Retry-After": "900"}},
        ),
        ("anthropic", {"headers": {"Retry-After": "900"}}),
        ("openai", {"headers": {"retry-after-ms": "900000", "retry-after": "1"}}),
        ("openai", {"headers": {"Retry-After": "date"}}),
        ("openai", {"body": b'[{"error": {"details": [{"retryDelay": "899.5s"}]}}]'}),
    ],
)
def test_wait_hints_are_honoured(build, endpoint, provider, dialect, reply):
    if reply.get("headers") == {"Retry-After": "date"}:
        reply = {"headers": {"Retry-After": formatdate(time.time() + 900, usegmt=True)}}
    provider.queue(Reply(status=429, **reply))
    assert 800 < failure(build(endpoint("m", provider=dialect))).retry_after_s <= 900


@every_dialect
def test_time_outs_and_dead_servers(build, endpoint, provider, dialect):
    dead = endpoint("dead", provider=dialect, base_url=f"http://127.0.0.1:{free_port()}")
    provider.queue(Reply(delay_s=60))
    error = failure(build(dead, endpoint("slow", "balanced", provider=dialect, timeout_s=0.2)))
    assert path_of(error) == [("dead", "unreachable"), ("slow", "timeout")]
    assert [(hop.cost_usd > 0, hop.estimated) for hop in error.hops] == [
        (False, False),
        (True, True),
    ]


@every_dialect
@pytest.mark.parametrize(
    "data", [b"", b"[]", b'{"choices": [], "content": 3}', b"\xff", b"[" * 10**5], ids=range(5)
)
def test_a_foreign_reply_is_a_failed_hop(build, endpoint, provider, dialect, data):
    provider.queue(Reply(body=data))
    assert path_of(failure(build(endpoint("m", provider=dialect)))) == [("m", "bad_response")]


@every_dialect
@pytest.mark.parametrize(("schema", "value"), [(SCHEMA, {"n": 1}), ({"type": "array"}, [])])
def test_json_output(build, endpoint, dialect, schema, value):
    assert build(endpoint("m", provider=dialect)).ask_json("count", schema) == value


@every_dialect
def test_awkward_tools_are_made_portable_and_mapped_back(build, endpoint, provider, dialect):
    either = {"oneOf": [SCHEMA, {"properties": {"s": {"type": "string"}}, "required": ["s"]}]}
    names = ["files.read", "files/read", "x" * 67, "x" * 68, "读取"]
    tools = [{"name": name, "inputSchema": either} for name in names]
    cascade = build(endpoint("m", provider=dialect))

    provider.default = lambda sent: Reply(tool=list(sent.tools)[1], arguments={"n": 2**70})
    (call,) = cascade.execute_cascade(AgentStepRequest("read", tools_schema=tools)).tool_calls

    assert (call.name, call.arguments) == ("files/read", {"n": 2**70})
    sent = provider.requests[0].tools
    assert len(sent) == len(names)
    for name, schema in sent.items():
        assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name)
        assert (set(schema), set(schema["properties"])) == ({"type", "properties"}, {"n", "s"})
    provider.queue(Reply(tool=next(iter(sent)), arguments={"n": 1, "s": "both"}))
    error = failure(cascade, AgentStepRequest("again", tools_schema=tools))
    assert path_of(error) == [("m", "invalid_arguments")]


CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"n":1}'}}
HISTORY = [
    {"role": "user", "content": "add one"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "2"},
]
WIRE = {
    "openai": [
        {"role": "system", "content": "Be brief."},
        HISTORY[0],
        {**HISTORY[1], "content": ""},
        HISTORY[2],
        {"role": "user", "content": "again"},
    ],
    "anthropic": [
        {"role": "user", "content": [{"type": "text", "text": "add one"}]},
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c1", "name": "add", "input": {"n": 1}}],
        },
        {
            "role": "user",
            "content": [
                {"type": "tool_result", "tool_use_id": "c1", "content": "2"},
                {"type": "text", "text": "again"},
            ],
        },
    ],
    "bedrock": [
        {"role": "user", "content": [{"text": "add one"}]},
        {
            "role": "assistant",
            "content": [{"toolUse": {"toolUseId": "c1", "name": "add", "input": {"n": 1}}}],
        },
        {
            "role": "user",
            "content": [
                {"toolResult": {"toolUseId": "c1", "content": [{"text": "2"}]}},
                {"text": "again"},
            ],
        },
    ],
}


@every_dialect
def test_a_conversation_on_the_wire(build, endpoint, provider, dialect):
    tools = [{"type": "function", "function": {"name": "add", "parameters": SCHEMA}}]
    request = AgentStepRequest("again", system_prompt="Be brief.", messages=HISTORY, tools=tools)
    build(endpoint("m", provider=dialect)).execute_cascade(request)
    (sent,) = provider.requests
    assert sent.body["messages"] == WIRE[dialect]
    assert sent.tools == {"add": SCHEMA}
    assert json.dumps(sent.body).count("Be brief.") == 1
    assert "temperature" not in json.dumps(sent.body)


def test_cached_tokens_and_thinking_blocks(build, endpoint, provider):
    price = {"input": 10, "output": 100, "cache_read": 1, "cache_write": 20}
    usage = {"input_tokens": 1, "output_tokens": 2, "cache_read_input_tokens": 30}
    usage["cache_creation_input_tokens"] = 4
    content = [{"type": "thinking", "thinking": "hmm"}, {"type": "text", "text": "hi"}]
    provider.queue(body(content=content, stop_reason="a_new_reason", usage=usage))
    result = build(endpoint("m", provider="anthropic", price=price)).execute_cascade(HELLO)
    assert (result.output, result.receipt.input_tokens) == ("hi", 35)
    assert result.total_cost_usd == (10 + 200 + 30 + 80) / 1e6


def test_missing_usage_is_estimated_and_claims_no_savings(build, endpoint, provider):
    provider.queue(body(choices=[{"message": {"content": "hi"}}]))
    result = build(endpoint("m")).execute_cascade(HELLO)
    assert result.receipt.hops[0].estimated
    assert result.total_cost_usd > 0
    assert result.cost_saved_usd is None


def test_an_error_inside_a_success(build, endpoint, provider):
    provider.queue(body(error={"code": 429, "message": "upstream is busy"}))
    assert path_of(failure(build(endpoint("m")))) == [("m", "rate_limited")]


@pytest.mark.parametrize("field", [None, "max_completion_tokens"])
def test_exactly_one_limit_field_is_sent(build, endpoint, provider, field):
    build(endpoint("m", limit_field=field)).execute_cascade(AgentStepRequest("hi", max_tokens=7))
    limits = {key: n for key, n in provider.requests[0].body.items() if key.startswith("max_")}
    assert limits == {field or "max_tokens": 7}


@pytest.mark.parametrize(
    ("model", "forced"), [("claude-haiku-5-5", True), ("claude-opus-5-5", False)]
)
def test_tools_are_forced_only_where_that_works(build, endpoint, provider, model, forced):
    build(endpoint(model, provider="anthropic")).ask_json("count", SCHEMA)
    assert ("tool_choice" in provider.requests[0].body) == forced


@pytest.mark.parametrize(
    ("region", "model", "sent"),
    [
        ("us-west-2", "anthropic.claude-x", "us.anthropic.claude-x"),
        ("eu-central-1", "anthropic.claude-x", "eu.anthropic.claude-x"),
        ("us-gov-west-1", "anthropic.claude-x", "us-gov.anthropic.claude-x"),
        ("sa-east-1", "anthropic.claude-x", "global.anthropic.claude-x"),
        ("eu-west-1", "global.anthropic.claude-x", "global.anthropic.claude-x"),
        ("eu-west-1", "amazon.nova-lite-v1:0", "amazon.nova-lite-v1:0"),
    ],
)
def test_bedrocks_profile_prefix(region, model, sent):
    assert (
        open_provider(ProviderConfig(provider="bedrock", model=model, region=region)).model == sent
    )


def test_a_vendors_key_goes_only_to_that_vendor(build, endpoint, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-vendor\n")
    build(endpoint("m")).execute_cascade(HELLO)
    assert "authorization" not in provider.requests[0].headers
    assert api_key(ProviderConfig(provider="openai", model="m")) == "sk-vendor"


@pytest.mark.parametrize("dialect", ["openai", "anthropic"])
def test_a_key_is_sent_and_never_repeated(build, endpoint, provider, monkeypatch, dialect):
    cascade = build(endpoint("m", provider=dialect, api_key_env="MY_KEY"))
    assert "set MY_KEY" in str(failure(cascade))
    monkeypatch.setenv("MY_KEY", "sk-secret")
    provider.queue(Reply(status=401, text="sk-secret is wrong"))
    assert "sk-secret" not in json.dumps(failure(cascade).to_dict())
    (sent,) = provider.requests
    assert "sk-secret" in sent.headers["x-api-key" if dialect == "anthropic" else "authorization"]


def test_redirects_are_not_followed(build, endpoint, provider):
    provider.queue(Reply(status=307, headers={"location": f"{provider.url}/chat/completions"}))
    assert path_of(failure(build(endpoint("m")))) == [("m", "misconfigured")]
    assert len(provider.requests) == 1
