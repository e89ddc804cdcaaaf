"""What crosses the proxy, for every pairing of client era and server era, on both transports."""

import itertools

import pytest

from tests.support.proxies import Proxies, error_of, eventually, puppet, text_of
from tests.support.wire_client import ERAS

ASKABLE = {"elicitation": {}, "roots": {}}


def answer_question(method, params):
    if method == "roots/list":
        return {"roots": [{"uri": "file:///project"}]}
    return {"action": "accept", "content": {"colour": f"blue for {params['message']}"}}


@pytest.fixture(scope="module", params=[*itertools.product(["stdio", "http"], ERAS)], ids="-".join)
def shared_client(request, tmp_path_factory):
    transport, era = request.param
    with Proxies(tmp_path_factory.mktemp("forwarding")) as proxies:
        proxies.configure(*(puppet(era, eras=[era], label=era, page_size=2) for era in ERAS))
        yield proxies.client(transport, era=era, capabilities=ASKABLE, on_question=answer_question)


@pytest.fixture
def client(shared_client):
    shared_client.received.clear()
    return shared_client


@pytest.fixture(params=ERAS)
def server(request):
    return request.param


def test_a_result_arrives_as_it_was_sent(client, server):
    result = {
        "content": [
            {
                "type": "text",
                "text": "né 😀 \ud83d \u2028",
                "annotations": {"priority": 0.5},
                "x": 1,
            },
            {"type": "image", "data": "aGk=", "mimeType": "image/png"},
            {"type": "audio", "data": "aGk=", "mimeType": "audio/wav"},
            {"type": "resource_link", "uri": "a://b", "name": "b"},
            {"type": "resource", "resource": {"uri": "a://b", "blob": "aGk="}},
            {"type": "hologram", "depth": 3},
        ],
        "structuredContent": {"big": 2**200 + 1, "small": -(2**63) - 1, "none": None, "real": 0.1},
        "_meta": {"example.com/trace": [1, 2]},
        "unknown": {"kept": True},
    }
    stamp = {"resultType": "complete"} if client.era == "modern" else {}
    assert client.call(f"{server}__reply", result=result) == {**result, **stamp}


def test_structured_content_survives_without_content(client, server):
    result = client.call(f"{server}__echo", n=2**70 + 1)
    assert (result["content"], result["structuredContent"]) == ([], {"n": 2**70 + 1})


def test_structured_content_that_is_no_object_is_wrapped_for_legacy_clients(client):
    result = client.call("modern__reply", result={"content": [], "structuredContent": [1]})
    assert result["structuredContent"] == ([1] if client.era == "modern" else {"result": [1]})


def test_errors_arrive_untouched(client, server):
    failure = {"content": [{"type": "text", "text": "no such row"}], "isError": True}
    assert error_of(client.call(f"{server}__reply", result=failure)) == "no such row"
    error = {"code": -31999, "message": "locked", "data": {"until": 2**70}, "extra": 1}
    assert client.answer(client.start_call(f"{server}__reply", error=error))["error"] == error


def test_meta_reaches_the_server_in_its_own_era(client, server):
    call = client.start_call(f"{server}__inspect", {"traceparent": "00-1"})
    meta = client.answer(call)["result"]["structuredContent"]["meta"]
    assert meta["traceparent"] == "00-1"
    assert ("io.modelcontextprotocol/protocolVersion" in meta) == (server == "modern")


def test_progress_comes_back_under_the_clients_token(client, server):
    client.answer(client.start_call(f"{server}__work", {"progressToken": "mine"}, steps=3))
    assert [client.notification("notifications/progress") for _ in range(3)] == [
        {"progressToken": "mine", "progress": step, "total": 3} for step in range(3)
    ]


def test_cancellation_reaches_the_server_and_gets_no_answer(client, server):
    call = client.start_call(f"{server}__work", {"progressToken": 1}, seconds=100, tag="doomed")
    client.notification("notifications/progress")
    client.cancel(call)
    eventually(lambda: client.data(f"{server}__inspect")["cancelled"] == ["doomed"])
    assert not [message for message in client.received if message.get("id") == call]


def test_questions_are_asked_over_several_rounds(client, server):
    assert client.data(f"{server}__ask_user", message="a", rounds=3) == {
        "colours": ["blue for a"] * 3
    }


def test_roots_are_forwarded(client, server):
    assert client.data(f"{server}__ask_roots") == {"roots": [{"uri": "file:///project"}]}


def test_logs_follow_the_clients_level(client, server):
    if client.era == "legacy":
        client.request("logging/setLevel", level="warning")
    level = {"io.modelcontextprotocol/logLevel": "warning"} if client.era == "modern" else {}
    assert (
        text_of(client.answer(client.start_call(f"{server}__make_noise", level))["result"])
        == "done"
    )
    logs = [m["params"]["data"] for m in client.received if m["method"] == "notifications/message"]
    assert logs == ["trouble"]


def test_a_new_tool_is_found_and_called_without_listing_again(client, server):
    before = client.listed()
    client.call(f"{server}__grow", kind="tools", entry={"name": "brew_tea", "inputSchema": {}})
    eventually(lambda: f"{server}__brew_tea" in client.found("brew_tea"))
    assert client.data(f"{server}__brew_tea", cups=2) == {"cups": 2}
    assert client.listed() == before


def test_prompts_are_merged_and_changes_announced(client, server):
    prompt = client.request("prompts/get", name=f"{server}__greet", arguments={"who": "Ada"})
    assert prompt["messages"][0]["content"]["text"] == f"{server} greets Ada"
    stream = client.listen(promptsListChanged=True)
    client.call(f"{server}__grow", kind="prompts", entry={"name": "late", "extra": 1})
    client.notification("notifications/prompts/list_changed")
    assert {"name": f"{server}__late", "extra": 1} in client.request("prompts/list")["prompts"]
    assert client.exchange("prompts/get", name="nobody")["error"]["code"] == -32602
    if stream:
        client.cancel(stream)


def test_resources_are_merged_across_pages_and_read_from_their_owner(client, server):
    listed = [resource["uri"] for resource in client.request("resources/list")["resources"]]
    assert {f"{era}://{name}" for era in ERAS for name in "abc"} < {*listed}
    templates = client.request("resources/templates/list")["resourceTemplates"]
    assert [template["uriTemplate"] for template in templates] == [f"{e}://row/{{n}}" for e in ERAS]
    for uri in (f"{server}://c", f"{server}://row/7", f"hidden://{server}"):
        contents = client.request("resources/read", uri=uri)["contents"]
        assert contents == [{"uri": uri, "text": f"{server} has {uri}"}]


def test_a_uri_that_two_servers_list_is_told_apart(client, server):
    alias = f"needleroute://{server}/common://readme"
    assert alias in [resource["uri"] for resource in client.request("resources/list")["resources"]]
    contents = client.request("resources/read", uri=alias)["contents"]
    assert contents == [{"uri": alias, "text": f"{server} has common://readme"}]


def test_a_missing_resource_gets_the_code_of_the_clients_era(client):
    error = client.exchange("resources/read", uri="nowhere://x")["error"]
    assert error["code"] == (-32602 if client.era == "modern" else -32002)


def test_resource_updates_reach_a_subscriber_until_it_leaves(client, server):
    uri = f"{server}://a"
    stream = client.listen(resourceSubscriptions=[uri])
    eventually(lambda: client.data(f"{server}__inspect")["watched"] == [uri])
    client.call(f"{server}__touch", uri=uri)
    assert client.notification("notifications/resources/updated")["uri"] == uri
    client.cancel(stream) if stream else client.request("resources/unsubscribe", uri=uri)
    eventually(lambda: client.data(f"{server}__inspect")["watched"] == [])


def test_completions_go_to_the_owner_under_its_own_name(client, server):
    def complete(**reference):
        argument = {"name": "n", "value": ""}
        result = client.request("completion/complete", ref=reference, argument=argument)
        return result["completion"]["values"]

    assert complete(type="ref/prompt", name=f"{server}__greet") == [server, "ref/prompt", "greet"]
    template = f"{server}://row/{{n}}"
    assert complete(type="ref/resource", uri=template) == [server, "ref/resource", template]
