import time
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needleroute.cascade.canonical import canonical, simhash
from needleroute.cascade.request import AgentStepRequest
from needleroute.cascade.scripted.replies import Reply
from tests.support.cascade import SCHEMA

LONG = " ".join(f"Crate {n} went to depot {n * 7} on day {n * 3}." for n in range(100))


def run(cascade, prompt="hello", **fields):
    return cascade.execute_cascade(AgentStepRequest(prompt, **fields))


def test_a_hit_is_free_keeps_its_tool_calls_and_is_shared(build, tiers, provider, state):
    provider.queue(Reply(tool="count", arguments={"n": 2**70}))
    tools = [{"name": "count", "input_schema": SCHEMA}]
    first = run(build(*tiers, state=state), "Please count  the sheep.", tools=tools)
    hit = run(build(*tiers, state=state), " please count the sheep", tools=tools, workflow_id="w")
    assert (hit.cached, hit.tool_calls, hit.receipt.tool_calls) == (
        True,
        first.tool_calls,
        ["count"],
    )
    assert (hit.total_cost_usd, hit.receipt.hops, hit.receipt.sequence) == (0, [], 2)
    assert hit.cost_saved_usd == first.receipt.baseline_cost_usd
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"tenant_id": "other"},
        {"system_prompt": "Be rude."},
        {"messages": [{"role": "user", "content": "earlier"}]},
        {"tools": [{"name": "t"}]},
        {"schema": SCHEMA},
        {"max_tokens": 50},
        {"temperature": 1},
        {"min_confidence": 0.5},
        {"tier": "frontier"},
        {"latency_sla_ms": 60_000},
        {"use_cache": False},
    ],
    ids=lambda change: next(iter(change)),
)
def test_another_tenant_context_or_setting_misses(build, tiers, change):
    cascade = build(*tiers)
    run(cascade)
    assert not run(cascade, **change).cached
    assert run(cascade).cached


def test_changing_the_endpoints_empties_the_cache(build, endpoint):
    run(build(endpoint("m")))
    assert not run(build(endpoint("newer", id="m"))).cached


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("turn on the pump", "turn off the pump"),
        ("is x > 5", "is x < 5"),
        ("add -3", "add 3"),
        ("convert 1.5", "convert 15"),
        ("what is 5!", "what is 5"),
        ("what is n!", "what is n"),
        ("send 5 Mb", "send 5 MB"),
        ("check out Main", "check out main"),
        ("Polish the text", "polish the text"),
        ("x²", "x2"),
        ("打开灯", "别打开灯"),
        ("включи свет", "не включи свет"),
        ("حوّل ٥", "حوّل ٦"),
        ('find "a  b"', 'find "a b"'),
        ("if a:\n  b\n  c", "if a:\n  b\nc"),
        ("Proofread: it rains.", "Proofread: it rains"),
    ],
)
def test_prompts_that_differ_in_meaning_differ_in_form(one, other):
    assert canonical(one) != canonical(other)


@settings(derandomize=True, deadline=None)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from(" .!\n")))
def test_the_canonical_form_loses_only_spacing_a_stop_and_a_capital(text):
    kept = "".join(canonical(text).split())
    whole = "".join(unicodedata.normalize("NFC", text).split())
    assert kept[:1].lower() == whole[:1].lower()
    assert whole[1:] in (kept[1:], kept[1:] + ".", kept[1:] + "!")


@pytest.mark.parametrize("edit", [("Crate 50 ", "Crate -50 "), ("50 went", "50 never went")])
def test_simhash_nominates_but_never_serves(build, tiers, state, edit):
    edited = LONG.replace(*edit)
    assert edited != LONG
    assert (simhash(LONG) ^ simhash(edited)).bit_count() <= 3
    cascade = build(*tiers, state=state, cache={"near_misses": True})
    outcomes = [run(cascade, text).receipt.cache for text in (LONG, edited, "打开灯", "关灯", LONG)]
    assert outcomes == ["miss", "near_miss", "miss", "miss", "hit"]


def test_the_cache_is_bounded(build, tiers, state):
    cascade = build(*tiers, state=state, cache={"max_entries": 3})
    for number in range(5):
        run(cascade, f"step {number}")
    assert [run(cascade, f"step {n}").cached for n in (4, 3, 2, 1)] == [True, True, True, False]


def test_entries_expire(build, tiers, state):
    cascade = build(*tiers, state=state, cache={"ttl_s": 0.05})
    run(cascade)
    time.sleep(0.1)
    assert not run(cascade).cached


def test_no_prompt_answer_or_provider_message_is_readable_on_disk(build, tiers, provider, home):
    provider.queue(Reply(status=400, text="hunter2"), Reply(text="hunter2" * 3))
    cascade = build(*tiers)
    run(cascade, "my password is hunter2")
    assert run(cascade, "my password is hunter2").output == "hunter2" * 3
    stored = b"".join(path.read_bytes() for path in home.iterdir())
    assert b"hunter2" not in stored
    assert b"aHVudGVy" not in stored  # Nor in base64.
