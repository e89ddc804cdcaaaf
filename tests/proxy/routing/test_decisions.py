"""`route` with real boto3 against a scripted loopback Bedrock."""

import asyncio

import pytest

from needleroute import Config, Router
from needleroute.cascade.scripted.replies import Reply
from tests.support.cascade import provider  # noqa: F401
from tests.support.ranker import sample_dicts

READ = {"readOnlyHint": True}
SURE = "list the tables in the database"
VAGUE = "sort out that thing from before"


@pytest.fixture
def make_router():
    routers = []

    def make(**sections):
        tools = sample_dicts(list_tables=READ, current_weather=READ, search_notes=READ)
        routers.append(Router(tools, config=Config.model_validate(sections)))
        return routers[-1]

    yield make
    for router in routers:
        router.close()


@pytest.fixture
def bedrock(make_router, provider):  # noqa: F811
    return lambda **sections: make_router(escalation={"base_url": provider.url}, **sections)


@pytest.fixture
def server(provider):  # noqa: F811
    return provider


def test_a_sure_choice_stays_local(bedrock, server):
    decision = bedrock().route(SURE, need_arguments=True)
    assert (decision.decided_by, decision.tool.name) == ("local", "list_tables")
    assert (decision.arguments, decision.may_execute, server.requests) == ({}, True, [])


def test_an_unsure_choice_is_escalated_and_borrows_no_confidence(bedrock, server):
    router = bedrock()
    found = router.search(VAGUE)
    second = found.hits[1]
    required = second.tool.input_schema["required"]
    properties = second.tool.input_schema["properties"]
    arguments = {key: "x" if properties[key]["type"] == "string" else 1 for key in required}
    server.queue(Reply(tool=second.tool.id, arguments=arguments))
    decision = asyncio.run(router.aroute(VAGUE))
    assert (decision.decided_by, decision.cause) == ("escalated", "low_confidence")
    assert (decision.tool, decision.arguments) == (second.tool, arguments)
    assert decision.confidence <= round(second.score, 4)


@pytest.mark.parametrize(
    "reply",
    [Reply(tool="none_fits"), Reply(status=429), Reply(tool="invented"), Reply(text="perhaps")],
    ids=["none fits", "throttled", "not on the shortlist", "prose"],
)
def test_without_a_valid_choice_nothing_is_decided(bedrock, server, reply):
    server.default = lambda _: reply
    decision = bedrock().route(VAGUE)
    assert (decision.decided_by, decision.tool, decision.may_execute) == ("undecided", None, False)
    assert len(decision.candidates) == 10
    assert server.requests


def test_without_a_provider_the_agent_gets_the_candidates_and_the_reason(make_router):
    answer = make_router().route(VAGUE).to_dict()
    assert (answer["decided_by"], answer["tool"], answer["arguments"]) == ("undecided", None, None)
    assert "under the threshold" in answer["reason"]
    assert "no provider" in answer["reason"]


def test_a_destructive_tool_is_escalated_and_never_executed(bedrock, server):
    server.queue(Reply(tool="files__delete_file", arguments={"path": "a.txt"}))
    decision = bedrock(needle={"execute": "write"}).route("delete_file")
    assert (decision.decided_by, decision.cause) == ("escalated", "destructive")
    assert (decision.arguments, decision.may_execute) == ({"path": "a.txt"}, False)


def test_a_destructive_tool_chosen_locally_is_not_executed_either(make_router):
    router = make_router(needle={"execute": "write", "always_escalate_destructive": False})
    decision = router.route("delete_file", {"path": "a.txt"})
    assert (decision.decided_by, decision.may_execute) == ("local", False)


@pytest.mark.parametrize(("execute", "allowed"), [("read", False), ("write", True)])
def test_a_write_tool_runs_only_if_the_config_says_so(make_router, execute, allowed):
    decision = make_router(needle={"execute": execute}).route("save_note", {"text": "hi"})
    assert (decision.tool.risk, decision.may_execute) == ("write", allowed)


def test_missing_arguments_are_asked_for_only_when_needed(bedrock, server):
    router = bedrock()
    assert (router.route("current_weather").arguments, server.requests) == (None, [])
    server.queue(Reply(tool="weather__current_weather", arguments={"location": "here"}))
    decision = router.route("current_weather", need_arguments=True)
    assert (decision.cause, decision.arguments) == ("needs_arguments", {"location": "here"})


def test_a_sure_tool_stays_chosen_when_nobody_can_fill_its_arguments(make_router):
    decision = make_router().route("current_weather", need_arguments=True)
    assert (decision.decided_by, decision.arguments, decision.may_execute) == ("local", None, False)


def test_supplied_arguments_are_checked_and_never_replaced(bedrock, server):
    decision = bedrock().route("current_weather", {"location": 5}, need_arguments=True)
    assert (decision.arguments, decision.may_execute, server.requests) == (None, False, [])
    assert "do not fit" in decision.reason


def test_route_works_inside_a_running_event_loop(bedrock, server):
    async def notebook():
        return bedrock().route(VAGUE)

    server.queue(Reply(tool="none_fits"))
    assert "no tool fits" in asyncio.run(notebook()).reason
