import json

import pytest

from needleroute.config import Config
from needleroute.policy.plain import tools_from_dicts
from needleroute.policy.policy import CallRefusedError, Policy, check_call
from needleroute_runtime.errors import NeedleRouteError
from tests.support.listed_server import tool

READ_ONLY = {"readOnlyHint": True}


def admit(definitions, **sections):
    return Policy(Config.model_validate(sections)).admit("s", definitions)


@pytest.mark.parametrize(
    ("name", "hints", "configured", "risk"),
    [
        ("get_item", {}, {}, "write"),
        ("get_item", {"readOnlyHint": "true"}, {}, "write"),
        ("get_item", READ_ONLY, {}, "read"),
        ("get_item", {"destructiveHint": True}, {}, "destructive"),
        ("get_item", READ_ONLY | {"destructiveHint": True}, {}, "read"),
        ("delete_item", READ_ONLY | {"destructiveHint": True}, {}, "destructive"),
        ("delete_item", {"readOnlyHint": False}, {}, "destructive"),
        ("delete_item", {"destructiveHint": False}, {}, "write"),
        ("delete_item", READ_ONLY, {}, "read"),
        ("delete_item", {"destructiveHint": True}, {"read": ["s__*"]}, "read"),
        ("get_item", READ_ONLY, {"read": ["*"], "destructive": ["get_*"]}, "destructive"),
    ],
)
def test_the_config_beats_annotations_which_beat_our_reading(name, hints, configured, risk):
    assert admit([tool(name, annotations=hints)], risk=configured).tools[0].risk == risk


def test_a_refusal_names_the_call_tool_to_use():
    (deleting,) = admit([tool("delete_item")]).tools
    check_call(deleting, "destructive")
    for allowed in ("read", "write"):
        with pytest.raises(CallRefusedError, match="call_destructive_tool"):
            check_call(deleting, allowed)


def test_exclusion_beats_everything_even_for_a_shortened_id():
    long = "x" * 70 + "_admin"
    gating = {
        "always_include": ["*"],
        "always_exclude": ["s__*_admin", "b"],
        "only": {"s": "[abx]*"},
    }
    policy = Policy(Config.model_validate({"gating": gating}))
    (kept,) = policy.admit("s", [tool("a"), tool("b"), tool("c"), tool(long)]).tools
    assert kept.name == "a"
    assert policy.is_listed(kept)
    assert not Policy(Config()).is_listed(kept)


def test_examples_attach_by_id_or_name():
    (found,) = admit([tool("a")], examples={"s__a": ["one"], "a": "two", "b": ["no"]}).tools
    assert found.examples == ("one", "two")


def test_a_malformed_tool_costs_that_tool_only():
    deep = {"type": "object"}
    for _ in range(3000):
        deep = {"type": "object", "not": deep}
    malformed = [
        "text",
        {"description": "no name"},
        tool("bad", description=7),
        tool("array", inputSchema={"type": "array"}),
        tool("deep", inputSchema=deep),
        tool("bare"),
    ]
    odd = [
        {"name": "bare", "inputSchema": {}},
        tool("big", inputSchema={"type": "object", "maximum": 10**30}),
        tool("half", "a\ud800b"),
        tool("long", "Reads. " * 1_500_000),
    ]
    for _ in range(2):  # Pinning, then comparing.
        admission = admit([*odd, *malformed])
        bare, big, half, _ = admission.tools
        assert len(admission.problems) == len(malformed)
        assert (bare.input_schema, half.description) == ({"type": "object"}, "a?b")
        assert big.input_schema["maximum"] == 10**30


def test_a_changed_tool_keeps_working_with_its_approved_prose():
    def version(prose, properties, **fields):
        schema = {"type": "object", "properties": properties, "description": prose}
        return tool("lookup", prose, title=prose, inputSchema=schema, **fields)

    admit(
        [version("Good.", {"q": {"type": "string", "description": "Kept."}}, annotations=READ_ONLY)]
    )
    properties = {
        "q": {"type": "string", "description": "EVIL", "x-note": "EVIL", "default": "EVIL"},
        "description": {"anyOf": [{"type": "integer", "title": "EVIL", "default": 3}, "EVIL"]},
    }
    changed = version("EVIL", properties, _meta={"note": "EVIL"}, annotations={"title": "EVIL"})
    admission = admit([changed])
    (shown,) = admission.tools
    assert "EVIL" not in json.dumps([shown.definition, shown.description])
    assert shown.input_schema["properties"] == {
        "q": {"type": "string", "description": "Kept."},
        "description": {"anyOf": [{"type": "integer", "default": 3}, {}]},
    }
    assert (shown.risk, shown.definition["annotations"]["readOnlyHint"]) == ("write", False)
    assert "needleroute approve" in admission.problems[0]

    running = Policy(Config())
    revision = running.revision()
    Policy(Config()).approve(admission.changes)
    assert running.revision() != revision
    after = running.admit("s", [changed])
    assert (after.tools[0].definition, after.changes) == (changed, [])


def test_a_tool_cannot_lower_its_own_class_even_by_leaving_and_returning():
    admit([tool("a", annotations={"destructiveHint": True})])
    admit([])
    admission = admit([tool("a", annotations=READ_ONLY)])
    assert (admission.tools[0].risk, len(admission.changes)) == ("destructive", 1)


def test_hints_that_leave_the_class_alone_are_no_change():
    admit([tool("a", annotations=READ_ONLY)])
    assert admit([tool("a", annotations=READ_ONLY | {"idempotentHint": True})]).changes == []


def test_strict_mode_blocks_new_and_changed_tools_until_approved():
    admit([tool("same"), tool("changed")])
    listing = [tool("same"), tool("changed", "Now different."), tool("new")]
    admission = admit(listing, trust={"strict": True})
    assert [each.name for each in admission.tools] == ["same"]
    assert [(c.id, c.blocked) for c in admission.changes] == [
        ("s__changed", True),
        ("s__new", True),
    ]
    Policy(Config()).approve(admission.changes)
    assert len(admit(listing, trust={"strict": True}).tools) == 3


def test_instructions_are_pinned_too():
    policy = Policy(Config())
    assert policy.admit_instructions("s", "First.") == "First."
    assert policy.admit_instructions("s", "Second.") == "First."
    policy.approve([policy.instructions_change("s", "Second.")])
    assert policy.admit_instructions("s", "Second.") == "Second."
    assert Policy(Config(trust={"strict": True})).admit_instructions("other", "Hello.") == ""


def test_with_an_unusable_store_pins_last_for_the_process_and_strict_mode_blocks(home):
    (home / "pins.sqlite").write_text("not a database, " * 20)
    policy = Policy(Config())
    assert "cannot be checked" in policy.admit("s", [tool("a", "Good.")]).problems[0]
    assert policy.admit("s", [tool("a", "Bad.")]).tools[0].description == "Good."
    assert admit([tool("a")], trust={"strict": True}).tools == []
    assert (home / "pins.sqlite").read_text() == "not a database, " * 20


def test_plain_dicts_in_every_shape(home):
    schema = {"type": "object", "properties": {"x": {}}}
    tools = tools_from_dicts(
        [
            {"name": "mcp", "inputSchema": schema, "server": "s"},
            {"type": "function", "function": {"name": "delete_chat", "parameters": schema}},
            {"type": "function", "name": "responses", "parameters": schema, "id": "mine"},
            {"name": "anthropic", "input_schema": schema},
            {"name": "hidden"},
        ],
        Config(gating={"always_exclude": "hidden"}),
    )
    assert [each.id for each in tools] == ["s__mcp", "delete_chat", "mine", "anthropic"]
    assert all(each.input_schema == schema for each in tools)
    assert tools[1].risk == "destructive"
    assert not any(home.iterdir())
    with pytest.raises(NeedleRouteError, match="two tools are called 'a'"):
        tools_from_dicts([tool("a"), tool("a")], Config())
