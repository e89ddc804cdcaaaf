"""Selection, validation and escalation between tiers."""

import genai_prices
import pytest

from needleroute.cascade.engine import Cascade
from needleroute.cascade.request import MAX_REQUEST_BYTES, AgentStepRequest, InvalidRequestError
from needleroute.cascade.results import CascadeError
from needleroute.cascade.scripted.replies import Reply
from needleroute.config import Config, ConfigError
from needleroute.stores.sqlite import StoreError
from tests.support.cascade import SCHEMA, path_of

TOOLS = [{"name": "count", "inputSchema": SCHEMA}]


def run(cascade, prompt="hello", **fields):
    return cascade.execute_cascade(AgentStepRequest(prompt, **fields))


def test_an_easy_step_stays_cheap_and_its_savings_are_real(build, tiers, provider):
    provider.queue(Reply(text="hi", tokens=(40, 10)))
    result = run(build(*tiers))
    assert (result.output, result.selected_endpoint_id) == ("hi", "small")
    assert result.receipt.baseline_endpoint_id == "large"
    assert (result.total_cost_usd, result.cost_saved_usd) == (9e-6, 891e-6)


def test_a_wasted_hop_makes_the_savings_negative(build, tiers, provider):
    provider.queue(Reply(text="", tokens=(40, 10)), Reply(tokens=(40, 10)))
    assert run(build(*tiers, baseline="medium")).cost_saved_usd == -9e-6


@pytest.mark.anyio
async def test_a_hard_step_starts_at_the_top(build, tiers):
    result = await build(*tiers).aexecute_cascade(AgentStepRequest("Prove that 2 is prime."))
    assert path_of(result) == [("large", "ok")]


@pytest.mark.parametrize(
    ("fields", "reply", "outcome"),
    [
        ({}, Reply(text=" "), "empty"),
        ({}, Reply(text="Once upon", stop="length"), "truncated"),
        ({}, Reply(text="x", stop="content_filter"), "refused"),
        ({}, Reply(text="I'm sorry, but I can't help with that."), "refused"),
        ({}, Reply(tool="count"), "unknown_tool"),
        ({"schema": SCHEMA}, Reply(text='{"n": '), "invalid_json"),
        ({"schema": SCHEMA}, Reply(text='{"n": NaN}'), "invalid_json"),
        ({"schema": SCHEMA}, Reply(text='{"n": "one"}'), "schema_mismatch"),
        ({"tools": TOOLS}, Reply(tool="count", arguments={"n": "one"}), "invalid_arguments"),
        ({"tools": TOOLS}, Reply(tool="count", arguments='{"n": '), "malformed"),
        ({"tools": TOOLS, "require_tool_call": True}, Reply(text="one"), "no_tool_call"),
        ({"min_confidence": 0.8}, Reply(logprob=-1), "low_confidence"),
    ],
)
def test_a_bad_answer_moves_up_a_tier(build, tiers, endpoint, provider, fields, reply, outcome):
    provider.queue(reply)
    result = run(build(*tiers, endpoint("peer")), tier="FAST_LOCAL", **fields)
    assert path_of(result) == [("small", outcome), ("medium", "ok")]


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Write a love note.", "I can't help but smile."),
        ("Who won?", "I'm sorry for your loss. Spain won."),
        ("Translate: no puedo ayudar con eso", "I can't help with that."),
    ],
)
def test_good_answers_that_sound_like_refusals(build, tiers, provider, prompt, text):
    provider.queue(Reply(text=text))
    assert run(build(*tiers), prompt).output == text


def test_json_in_a_code_fence_is_unwrapped(build, tiers, provider):
    provider.queue(Reply(text='```json\n{"n": 3}\n```'))
    assert build(*tiers).ask_json("count", SCHEMA) == {"n": 3}


def test_an_outage_tries_the_tiers_peers_first(build, tiers, endpoint, provider):
    provider.queue(Reply(status=429))
    result = run(build(*tiers, endpoint("peer")))
    assert path_of(result) == [("small", "rate_limited"), ("peer", "ok")]


def test_a_lower_tier_is_the_last_resort_and_is_not_cached(build, tiers, provider):
    provider.queue(Reply(status=500))
    cascade = build(*tiers)
    result = run(cascade, tier="frontier")
    assert path_of(result) == [("large", "server_error"), ("medium", "ok")]
    assert "lower tier" in result.receipt.notes[0]
    assert path_of(run(cascade, tier="frontier")) == [("large", "ok")]


def test_when_every_tier_fails_the_error_has_the_hops_and_no_answer(build, tiers, provider):
    provider.queue(*[Reply(text="not JSON")] * 3)
    cascade = build(*tiers)
    with pytest.raises(CascadeError) as caught:
        run(cascade, schema=SCHEMA)
    facts = caught.value.to_dict()
    assert facts["error"] == "all_failed"
    assert [hop["endpoint_id"] for hop in facts["hops"]] == ["small", "medium", "large"]
    assert (facts["receipt"]["status"], facts["receipt"]["output_sha256"]) == ("failed", None)
    assert facts["receipt"]["total_cost_usd"] == cascade.budget_status()["tenant"]["spent_usd"] > 0
    assert not run(cascade, schema=SCHEMA).cached


def test_confidence_is_real_or_absent(build, tiers, provider):
    provider.queue(Reply(logprob=-0.1), Reply())
    cascade = build(*tiers)
    assert run(cascade, min_confidence=0.8).receipt.confidence == pytest.approx(0.9048, abs=1e-4)
    receipt = run(cascade, "again", min_confidence=0.8).receipt
    assert receipt.confidence is None
    assert "not checked" in receipt.notes[0]


@pytest.mark.parametrize(
    ("settings", "fields", "reason"),
    [
        ({"supports_tools": False}, {"tools": TOOLS}, "support tools"),
        ({"supports_json_schema": False}, {"schema": SCHEMA}, "support JSON"),
        ({"context_window": 2000}, {"system_prompt": "word " * 1000}, "context window"),
        ({"latency_ms": 90_000}, {"latency_sla_ms": 60_000}, "latency_sla_ms"),
        ({"price": {"input": 99, "output": 99}}, {"max_cost_usd": 0.01}, "max_cost_usd"),
        ({"price": None}, {"max_cost_usd": 100}, "price is unknown"),
    ],
)
def test_constraints_are_never_dropped(build, endpoint, provider, settings, fields, reason):
    unfit = endpoint("unfit", **settings)
    with pytest.raises(CascadeError, match=reason) as caught:
        run(build(unfit), **fields)
    assert (caught.value.code, provider.requests) == ("no_endpoint", [])
    result = run(build(unfit, endpoint("fit", "balanced")), tier="fast_local", **fields)
    assert path_of(result) == [("fit", "ok")]


def test_max_cost_covers_all_the_hops(build, endpoint, provider):
    provider.queue(Reply(text="", tokens=(10, 1000)))
    with pytest.raises(CascadeError, match="second: the step could cost"):
        run(build(endpoint("first"), endpoint("second", "balanced")), max_cost_usd=0.008)


@pytest.mark.parametrize("dialect", ["openai", "bedrock"])
def test_the_sla_ends_a_step_without_opening_the_breaker(build, endpoint, provider, dialect):
    provider.queue(Reply(delay_s=60))
    slow = endpoint("slow", provider=dialect)
    cascade = build(slow, endpoint("next", "balanced"), breaker={"failures": 1})
    with pytest.raises(CascadeError, match="next: latency_sla_ms") as caught:
        run(cascade, latency_sla_ms=300)
    assert path_of(caught.value) == [("slow", "timeout")]
    assert cascade.health()[0]["state"] == "CLOSED"


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        ({"quality": 0.5}, {"quality": 0.9}),
        ({"price": {"input": 2, "output": 9}}, {}),
        ({"price": None}, {"quality": 0.81}),
        ({"latency_ms": 900}, {"latency_ms": 100}),
    ],
)
def test_utility_ranks_a_tier(build, endpoint, worse, better):
    cascade = build(endpoint("worse", **worse), endpoint("better", **better))
    assert run(cascade).selected_endpoint_id == "better"


@pytest.mark.parametrize(
    ("model", "price", "tokens", "usd"),
    [
        ("global.anthropic.claude-haiku-5-5", None, (1000, 1000), 0.0006),
        ("global.anthropic.claude-haiku-5-5", {"input": 1, "output": 2}, (1000, 1000), 0.003),
        ("a-model-that-nobody-lists", None, (1000, 1000), None),
    ],
)
def test_prices(build, endpoint, provider, model, price, tokens, usd):
    provider.queue(Reply(tokens=tokens))
    assert run(build(endpoint(model, provider="bedrock", price=price))).total_cost_usd == usd


def test_long_inputs_pay_the_listed_higher_rate(build, endpoint, provider):
    provider.queue(Reply(tokens=(300_000, 50)))
    model = "global.anthropic.claude-haiku-5-5"
    usage = genai_prices.Usage(input_tokens=300_000, output_tokens=50)
    listed = genai_prices.calc_price(usage, model, provider_id="aws").total_price
    result = run(build(endpoint(model, provider="bedrock", price=None)))
    assert result.total_cost_usd == float(listed) > 0.031


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"prompt": " "}, "empty"),
        ({"prompt": 3}, "prompt"),
        ({"prompt": "x" * MAX_REQUEST_BYTES}, "over 4,000,000 bytes"),
        ({"prompt": "lone \ud800"}, "surrogate"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"max_cost_usd": float("nan")}, "max_cost_usd"),
        ({"tennant_id": "typo"}, "tennant_id"),
        ({"tools": [{"description": "no name"}]}, "name"),
        ({"tools": TOOLS * 2}, "same name"),
        ({"schema": nested(5000)}, "JSON"),
        ({"schema": {"type": "dict"}}, "require_json_schema.*malformed"),
        ({"schema": {"$ref": "other.json"}}, "require_json_schema.*not part of it"),
    ],
    ids=range(12),
)
def test_a_bad_request_is_refused_before_anything_is_sent(build, tiers, provider, fields, cause):
    with pytest.raises(InvalidRequestError, match=cause):
        run(build(*tiers), **fields)
    assert not provider.requests


def test_nothing_is_spent_when_the_home_cannot_be_written(build, tiers, provider, home):
    home.rmdir()
    home.touch()
    with pytest.raises(StoreError, match=r"cascade\.sqlite"):
        run(build(*tiers))
    assert not provider.requests


def test_a_cascade_needs_an_endpoint():
    with pytest.raises(ConfigError, match="endpoints"):
        Cascade(Config())
