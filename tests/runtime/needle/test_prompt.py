import json

import pytest

from needleroute_runtime.needle.prompt import (
    fit_prompt,
    flat_tool,
    serialise,
    snake_case,
    source_ids,
)
from needleroute_runtime.needle.tokenizer import TOOLS as TOOLS_TOKEN
from tests.support.needle import CASES, TOKENIZER, TOOLS, tool


def offered(prompt):
    return json.loads(TOKENIZER.decode(prompt.ids[prompt.ids.index(TOOLS_TOKEN) + 1 :]))


@pytest.mark.parametrize(("name", "expected"), CASES["snake_case"].items())
def test_names_are_rewritten_as_in_the_reference(name, expected):
    assert snake_case(name) == expected


def test_json_schema_is_serialised_as_in_the_reference():
    flat = [flat_tool(each, snake_case(each.name)) for each in TOOLS]
    assert serialise(flat) == CASES["tools_normalised"]


@pytest.mark.parametrize("case", CASES["encoder_input"])
def test_source_ids_match_the_reference(case):
    flat = json.loads(CASES["tools_normalised"])
    assert source_ids(TOKENIZER, case["query"], flat, case["max_enc_len"]) == case["ids"]


def test_a_prompt_maps_names_back_by_position():
    prompt = fit_prompt(TOKENIZER, CASES["encoder_input"][0]["query"], TOOLS)
    assert prompt.ids == CASES["encoder_input"][0]["ids"]
    assert dict(zip(prompt.keys, (each.name for each in TOOLS), strict=True)) == CASES["name_map"]


@pytest.mark.parametrize(("limit", "count"), [(1024, 3), (145, 2), (100, 1)])
def test_a_prompt_fits_by_dropping_whole_candidates(limit, count):
    prompt = fit_prompt(TOKENIZER, "time", TOOLS, limit)
    assert len(prompt.ids) <= limit
    assert len(offered(prompt)) == len(prompt.keys) == count


@pytest.mark.parametrize("request_text", ["word " * 2000, "x" * 10**6])
def test_a_request_that_leaves_no_room_gets_no_prompt(request_text):
    assert fit_prompt(TOKENIZER, request_text, TOOLS) is None


def test_names_that_collide_or_vanish_stay_distinct():
    tools = [tool("getTime"), tool("get_time_3"), tool("get-time"), tool("天气")]
    assert len(fit_prompt(TOKENIZER, "time \ud800", tools).keys) == 4


def test_unions_integers_and_enums_are_flattened():
    unit = {"anyOf": [{"type": "null"}, {"enum": ["c", "f"]}], "description": "Unit."}
    flat = flat_tool(tool("t", required=["days"], days="integer", unit=unit), "t")
    assert flat["parameters"] == {
        "days": {"type": "number", "description": "", "required": True},
        "unit": {"type": "string", "description": "Unit. One of: c, f.", "required": False},
    }
