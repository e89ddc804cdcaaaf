"""The proxy's own tools, and the one checked path behind all of them."""

import json

import pytest

from needleroute.cascade.scripted.replies import Reply
from needleroute.cascade.scripted.server import ScriptedProvider
from needleroute.server.answers import signature
from tests.support.proxies import Proxies, error_of, eventually, puppet, text_of

LONG = "Forecast the weather for a city. " + "More detail. " * 100
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
READ = {"readOnlyHint": True}
LONG_NAME = "list_" + "very_" * 20 + "long_things"
TOOLS = [
    {"name": "forecast", "description": LONG, "inputSchema": CITY, "annotations": READ, "x": 1},
    {"name": "secret_admin", "description": "Administer secrets.", "annotations": READ},
    {"name": "unannotated_lookup", "description": "Look up a word."},
    {"name": LONG_NAME},
    {"name": "malformed", "inputSchema": 3},
    "not a tool",
]
CALL_TOOLS = ["call_read_tool", "call_tool", "call_destructive_tool"]
OWN_TOOLS = ["search_tools", "describe_tool", *CALL_TOOLS, "route"]
CASCADE_TOOLS = {
    "route_agent_step",
    "classify_task_complexity",
    "inspect_endpoint_health",
    "check_budget_status",
}


@pytest.fixture(scope="module")
def provider():
    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def client(tmp_path_factory, provider):
    with Proxies(tmp_path_factory.mktemp("tools")) as proxies:
        proxies.configure(
            puppet("p", tools=TOOLS, instructions="Cities are given in English."),
            gating={"always_include": ["save_*", "secret_*"], "always_exclude": ["*_admin"]},
            needle={"confidence_threshold": 1.0},
            cascade={"endpoints": [provider.endpoint("m", price={"input": 1, "output": 1})]},
        )
        started = proxies.stdio(era="modern", capabilities={"elicitation": {}})
        eventually(lambda: not started.search("weather")["pending"])
        yield started


def test_the_list_has_full_metadata_names_the_services_and_holds_pinned_tools(client):
    listed = client.listed()
    assert {*listed} == {*OWN_TOOLS, *CASCADE_TOOLS, "p__save_note"}
    assert "services: p." in listed["search_tools"]["description"]
    for name in OWN_TOOLS:
        assert listed[name]["title"] and listed[name]["description"]
    assert listed["call_tool"]["inputSchema"]["properties"]["arguments"]["type"] == "object"
    assert listed["call_read_tool"]["annotations"]["readOnlyHint"]
    assert client.use("p__save_note", n=1)["structuredContent"] == {"n": 1}


def test_a_search_gives_the_same_facts_as_structure_and_as_shorter_text(client):
    result = client.use("search_tools", query="will it rain in Oslo tomorrow", limit="3")
    answer, text = result["structuredContent"], text_of(result)
    first = answer["tools"][0]
    assert [*first] == ["id", "server", "name", "description", "inputSchema", "risk", "score"]
    assert (first["id"], first["inputSchema"], first["risk"]) == ("p__forecast", CITY, "read")
    assert (len(answer["tools"]), answer["pending"], answer["backend"]) == (3, [], "onnx")
    assert answer["instructions"] == {"p": "Cities are given in English."}
    for fact in ("p__forecast [read", first["description"], "(city: string)", "in English"):
        assert fact in text
    assert len(text) < 0.7 * len(json.dumps(answer, separators=(",", ":")))


def test_whatever_a_search_shortens_describe_tool_gives_whole(client):
    assert len(client.search("forecast")["tools"][0]["description"]) <= 200
    whole = client.use("describe_tool", tool="p__forecast")["structuredContent"]
    assert TOOLS[0].items() <= whole.items()


def test_a_signature_keeps_every_constraint():
    properties = {
        "a": {"type": "integer", "minimum": 1, "description": "One\n  line."},
        "b": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        "c": {"type": "array", "items": {"type": "string"}},
        "d": {"type": "array", "items": {"$ref": "#"}},
        "e": True,
    }
    schema = {"type": "object", "properties": properties, "required": ["a"], "$defs": {"x": {}}}
    assert signature(schema) == (
        '(a: integer "One line." {"minimum":1}, b?: string|null = null, c?: string[], '
        'd?: array {"items":{"$ref":"#"}}, e?: true) {"$defs":{"x":{}}}'
    )


@pytest.mark.parametrize(
    ("tool", "mildest"),
    [("echo", 0), ("save_note", 1), ("unannotated_lookup", 1), ("wipe_disk", 2)],
)
def test_each_call_tool_runs_up_to_its_class_and_names_the_right_one(client, tool, mildest):
    for rank, call_tool in enumerate(CALL_TOOLS):
        result = client.use(call_tool, tool=f"p__{tool}", arguments={"n": 1})
        if rank < mildest:
            assert error_of(result).endswith(CALL_TOOLS[mildest])
        else:
            assert result["structuredContent"] == {"n": 1}


def test_an_excluded_tool_cannot_be_reached_in_any_way(client, provider):
    assert "p__secret_admin" not in client.found("secret_admin", limit=200)
    for name in ("describe_tool", *CALL_TOOLS):
        assert "Unknown tool" in error_of(client.use(name, tool="p__secret_admin"))
    assert client.exchange("tools/call", name="p__secret_admin")["error"]["code"] == -32602
    provider.queue(*[Reply(tool="p__secret_admin", arguments={})])
    routed = client.use("route", request="administer secrets", execute=True)["structuredContent"]
    assert (routed["tool"], routed["result"]) == (None, None)


def test_an_unlisted_tool_cannot_skip_the_call_tools(client):
    error = client.exchange("tools/call", name="p__wipe_disk")["error"]
    assert "call_destructive_tool" in error["message"]


def test_malformed_tools_cost_only_themselves_and_long_names_are_shortened(client):
    tools = client.search(LONG_NAME, limit=200)["tools"]
    assert "malformed" not in [tool["name"] for tool in tools]
    assert (tools[0]["name"], len(tools[0]["id"]) <= 64) == (LONG_NAME, True)
    assert client.data(tools[0]["id"], n=1) == {"n": 1}


def test_arguments_may_be_a_json_string(client):
    result = client.use("call_tool", tool="p__echo", arguments=json.dumps({"n": 2**80 + 1}))
    assert result["structuredContent"] == {"n": 2**80 + 1}


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("search_tools", {}, "`query`"),
        ("search_tools", {"query": " "}, "`query`"),
        ("search_tools", {"query": "x" * 1_000_000}, "the limit is"),
        ("search_tools", {"query": "x", "limit": 0}, "limit"),
        ("search_tools", {"query": "x", "limit": True}, "`limit`"),
        ("search_tools", {"query": "x", "recent": "p__echo"}, "`recent`"),
        ("call_tool", {"tool": 3}, "`tool`"),
        ("call_tool", {"tool": "echo"}, "search_tools"),
        ("call_tool", {"tool": "p__echo", "arguments": "[1]"}, "JSON object"),
        ("call_tool", {"tool": "p__echo", "dry_run": True}, "under `arguments`"),
        ("route", {"request": "x", "execute": "false"}, "`execute`"),
        ("route_agent_step", {}, "prompt"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_arguments_are_refused_by_name(client, name, arguments, complaint):
    assert complaint in error_of(client.use(name, **arguments))


def test_a_lone_surrogate_in_a_query_is_harmless(client):
    assert client.found("weather forecast \ud83d")[0] == "p__forecast"


def test_route_runs_a_read_tool_only_when_told_to(client, provider):
    provider.queue(*[Reply(tool="p__forecast", arguments={"city": "Oslo"})] * 2)
    proposed = client.use("route", request="weather in Oslo")["structuredContent"]
    assert proposed["tool"] == {"id": "p__forecast", "server": "p", "name": "forecast"}
    assert (proposed["decided_by"], proposed["result"]) == ("escalated", None)
    result = client.use("route", request="the weather in Oslo", execute=True)
    assert result["structuredContent"]["result"]["structuredContent"] == {"city": "Oslo"}
    assert '{"city":"Oslo"}' in result["content"][-1]["text"]


@pytest.mark.parametrize(
    ("tool", "call_tool"), [("save_note", "call_tool"), ("wipe_disk", "call_destructive_tool")]
)
def test_route_only_proposes_riskier_tools(client, provider, tool, call_tool):
    provider.queue(Reply(tool=f"p__{tool}", arguments={}))
    answer = client.use("route", request=f"{tool} or something else", execute=True)[
        "structuredContent"
    ]
    assert (answer["tool"]["name"], answer["result"]) == (tool, None)
    assert answer["reason"].endswith(call_tool)


def test_a_routed_call_that_asks_is_not_routed_again_and_its_handle_is_bound_to_it(
    client, provider
):
    provider.queue(Reply(tool="p__ask_user", arguments={}))
    call = {"name": "route", "arguments": {"request": "ask the user something", "execute": True}}
    asked = client.request("tools/call", **call)
    escalations = len(provider.requests)
    state, (key,) = asked["requestState"], asked["inputRequests"]
    answers = {key: {"action": "accept", "content": {"colour": "red"}}}

    for wrong in (
        {**call, "requestState": state + "0"},
        {"name": "call_tool", "requestState": state},
    ):
        assert (
            client.exchange("tools/call", **wrong, inputResponses=answers)["error"]["code"]
            == -32602
        )
    again = client.request("tools/call", **call, requestState=state)
    assert again["inputRequests"] == asked["inputRequests"]
    done = client.request(
        "tools/call", **call, requestState=again["requestState"], inputResponses=answers
    )
    assert done["structuredContent"]["result"]["structuredContent"] == {"colours": ["red"]}
    assert len(provider.requests) == escalations


def test_the_cascades_tools_answer_and_fail_with_structure(client, provider):
    provider.queue(Reply(text="Paris."))
    step = client.use("route_agent_step", prompt="Name the capital of France.", tenant_id="acme")
    assert step["structuredContent"]["output"] == "Paris."
    assert "tier" in client.use("classify_task_complexity", prompt="Hi")["structuredContent"]
    assert "acme" in text_of(client.use("check_budget_status", tenant_id="acme"))
    assert client.use("inspect_endpoint_health")["structuredContent"]["endpoints"][0]["id"] == "m"
    provider.queue(Reply(status=400))
    failed = client.use("route_agent_step", prompt="Name the capital of Peru.")
    assert failed["isError"] and failed["structuredContent"]["hops"]
