"""`serve --http`: who gets in, and what clients can see of each other."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client

from needleroute.cascade.scripted.server import ScriptedProvider
from needleroute.config.upstreams import ServerConfig
from needleroute.server.http import sessions
from needleroute.server.http.access import authenticate, check_site
from needleroute.server.http.listener import bind
from needleroute.server.http.messages import HttpError
from needleroute_runtime.errors import NeedleRouteError
from tests.support.proxies import Proxies, error_of, eventually, is_running, puppet, text_of
from tests.support.wire_client import ERAS, HttpClient

TOKENS = {"acme": "acme-0123456789abcdef", "zenith": "zenith-0123456789abcdef"}
PING = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
TWIN = [{"name": "lookup_part", "description": "Look up a spare part by its number."}]


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with ScriptedProvider() as provider, Proxies(tmp_path_factory.mktemp("http")) as proxies:
        proxies.configure(
            puppet("p"),
            puppet("hogged", {"timeout": 1}),
            puppet("busy", {"interactive": False}),
            *(puppet(name, tools=TWIN, only_given_tools=True) for name in ("depot1", "depot2")),
            server={
                "tokens": [{"tenant": tenant, "token": token} for tenant, token in TOKENS.items()],
                "allowed_hosts": ["mcp.example.com"],
                "allowed_origins": ["https://app.example.com"],
                "max_message_mb": 1,
            },
            cascade={"endpoints": [provider.endpoint("m", price={"input": 1, "output": 1})]},
        )
        port = proxies.http()
        eventually(lambda: HttpClient(port).fetch("GET", "/readyz")[0] == 200)
        yield port
        assert TOKENS["acme"] not in proxies.log


def connect(port, tenant="acme", **options):
    return HttpClient(port, TOKENS[tenant], **options).shake_hands()


def test_only_the_probes_need_no_token(port):
    for stranger in (HttpClient(port), HttpClient(port, "wrong")):
        assert stranger.fetch("GET", "/healthz")[0] == 200
        assert stranger.fetch("POST", body=PING)[0] == 401
        assert stranger.fetch("GET", "/metrics")[0] == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "mcp.example.com:8443", "Origin": "https://app.example.com"}, 200),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Host": "rebound.example"}, 421),
        ({"Host": "localhost.example"}, 421),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content_Type": "text/plain"}, 415),
        ({"Mcp_Session_Id": "unknown"}, 404),
    ],
)
def test_host_origin_type_and_session_are_checked(port, headers, status):
    assert connect(port).fetch("POST", body=PING, **headers)[0] == status


def test_bad_bodies_are_refused(port):
    client = connect(port)
    assert client.fetch("POST", body="{")[0] == 400
    assert client.fetch("POST", body=f"[{PING}]")[0] == 400
    assert client.fetch("POST", body=" " * (2**20 + 1))[0] == 413


def test_an_address_that_is_not_loopback_needs_tokens(monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda address, **options: address)
    with pytest.raises(NeedleRouteError, match=r"server\.tokens"):
        bind(("0.0.0.0", 1), ServerConfig())
    with_token = ServerConfig(tokens=[{"tenant": "acme", "token": TOKENS["acme"]}])
    assert bind(("0.0.0.0", 1), with_token) == ("0.0.0.0", 1)
    check_site({"host": "any.example"}, ServerConfig(), local=False)
    with pytest.raises(HttpError):  # An edit that removes the last token must not open the door.
        authenticate({}, ServerConfig(), local=False)


def test_a_busy_port_is_one_clear_message(proxies, port):
    run = proxies.configure().run("serve", "--http", str(port))
    assert (run.returncode, b"cannot listen on" in run.stderr) == (1, True)


def test_a_session_belongs_to_its_tenant_and_can_be_ended(port):
    client = connect(port)
    assert client.fetch("POST", body=PING, Authorization=f"Bearer {TOKENS['zenith']}")[0] == 404
    assert client.fetch("DELETE")[0] == 200
    assert client.fetch("POST", body=PING)[0] == 404


def test_the_longest_unused_session_makes_room(monkeypatch):
    monkeypatch.setattr(sessions, "MAX_SESSIONS", 2)
    ended = []
    table = sessions.Sessions(ended.append)
    other, first, second = table.open("b"), table.open("a"), table.open("a")
    unused = table.find("a", second)
    table.find("a", first)
    table.open("a")
    assert ended == [unused]
    assert table.find("b", other)


def test_the_tenant_comes_from_the_token(port):
    status = text_of(connect(port, "zenith").use("check_budget_status", tenant_id="acme"))
    assert "zenith" in status and "acme" not in status


def test_one_clients_history_never_affects_anothers(port):
    user, bystander = connect(port), connect(port)
    query = "look up a spare part"
    eventually(lambda: not user.search(query)["pending"])
    first, second = user.found(query, limit=2)
    user.call(second)
    assert user.found(query, limit=2) == [second, first]
    assert bystander.found(query, limit=2) == [first, second]
    assert connect(port, era="modern").found(query, limit=2, recent=[second]) == [second, first]


def test_clients_sharing_a_legacy_server_each_get_their_own_question(port):
    def converse(number):
        def answer(method, params):
            return {"action": "accept", "content": {"colour": f"{params['message']}/{number}"}}

        options = {"capabilities": {"elicitation": {}}, "on_question": answer}
        client = connect(port, era=ERAS[number % 2], **options)
        return client.data("p__ask_user", message=str(number), rounds=2)["colours"]

    with ThreadPoolExecutor(8) as threads:
        assert [*threads.map(converse, range(8))] == [[f"{n}/{n}"] * 2 for n in range(8)]


def test_a_slow_call_delays_nobody_where_no_question_can_go_astray(port):
    for server, capabilities in (("p", {}), ("busy", {"elicitation": {}})):
        slow, quick = (connect(port, capabilities=capabilities) for _ in range(2))
        call = slow.start_call(f"{server}__work", {"progressToken": 1}, seconds=100)
        slow.notification("notifications/progress")
        assert quick.data(f"{server}__echo", n=1) == {"n": 1}
        assert (
            "refused" in quick.answer(quick.start_call(f"{server}__ask_user"))["error"]["message"]
        )
        assert slow.received == []
        slow.cancel(call)


def test_a_client_does_not_wait_for_its_turn_for_ever(port):
    hog, other = (connect(port, capabilities={"elicitation": {}}) for _ in range(2))
    call = hog.start_call("hogged__ask_user")
    hog.notification("elicitation/create")
    assert "busy with another client" in error_of(other.call("hogged__echo"))
    hog.cancel(call)
    assert other.data("hogged__echo", n=1) == {"n": 1}


def test_another_tenant_cannot_answer_a_parked_question(port):
    options = {"era": "modern", "capabilities": {"elicitation": {}}}
    call = {"name": "call_tool", "arguments": {"tool": "p__ask_user"}}
    owner = connect(port, **options)
    asked = owner.request("tools/call", **call)
    answer = {"action": "accept", "content": {"colour": "red"}}
    call |= {
        "requestState": asked["requestState"],
        "inputResponses": dict.fromkeys(asked["inputRequests"], answer),
    }
    assert "error" in connect(port, "zenith", **options).exchange("tools/call", **call)
    assert owner.request("tools/call", **call)["structuredContent"] == {"colours": ["red"]}


def test_prometheus_counts_calls(port):
    client = connect(port)
    assert "Unknown" in error_of(client.call("p__nothing"))
    before = client.fetch("GET", "/metrics")
    client.call("p__echo")
    status, text = client.fetch("GET", "/metrics")
    assert (status, text != before[1]) == (200, True)
    assert b"# TYPE needleroute_" in text


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_sdks_client_connects_and_shutdown_answers_what_is_under_way(proxies, mode):
    port = proxies.configure(puppet()).http()
    async with Client(f"http://127.0.0.1:{port}/mcp", mode=mode) as sdk:
        pid = (await sdk.call_tool("call_tool", {"tool": "puppet__inspect"})).structured_content[
            "pid"
        ]
    client = HttpClient(port, era="legacy" if mode == "legacy" else "modern").shake_hands()
    client.listen(toolsListChanged=True)
    call = client.start_call("puppet__work", {"progressToken": 1}, seconds=0.5)
    client.notification("notifications/progress")
    proxies.processes[0].terminate()
    assert not client.answer(call)["result"].get("isError")
    assert (proxies.processes[0].wait(60), is_running(pid)) == (0, False)
