"""Servers over streamable HTTP and SSE, and logging in to them."""

import socket
import stat
import sys
from urllib.request import urlopen

import pytest
from mcp.shared.auth import OAuthClientInformationFull

from tests.support.proxies import error_of, eventually, text_of
from tests.support.servers.remote import RemoteServer

VISIT = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"


def choose_teal(method, params):
    return {"action": "accept", "content": {"colour": "teal"}}


@pytest.mark.parametrize(
    ("era", "transport", "protocol"),
    [
        ("legacy", "http", "auto"),
        ("modern", "http", "auto"),
        ("legacy", "http", "modern"),
        ("modern", "http", "legacy"),
        ("legacy", "sse", "auto"),
    ],
)
def test_calls_headers_progress_and_cancellation(proxies, era, transport, protocol):
    proxies.env["TEAM"] = "blue"
    with RemoteServer(transport) as server:
        entry = {"url": server.url, "headers": {"X-Team": "${TEAM}"}, "protocol": protocol}
        proxies.configure({"name": "far", **entry})
        client = proxies.stdio(era=era, capabilities={"elicitation": {}}, on_question=choose_teal)

        assert client.data("far__add", a=2**70, b=1) == {"result": 2**70 + 1}
        assert {request.get("x-team") for request in server.requests if request} == {"blue"}
        assert client.data("far__locate", region="Zürich") == {"result": "Zürich"}
        if (era if protocol == "auto" else protocol) == "modern":
            assert any("mcp-param-region" in request for request in server.requests)
        else:
            assert text_of(client.call("far__ask")) == "teal"

        call = client.start_call("far__linger", {"progressToken": "p"})
        assert client.notification("notifications/progress")["progressToken"] == "p"
        client.cancel(call)
        eventually(lambda: "cancelled" in server.events)

        assert not client.call("far__grow").get("isError")
        eventually(lambda: "far__plus" in client.found("plus"))

        assert "not valid Unicode" in error_of(client.call("far__locate", region="\ud83d"))
        assert client.data("far__add", a=1, b=1) == {"result": 2}


def test_an_expired_session_is_renewed_and_each_call_runs_once(proxies):
    with RemoteServer() as server:
        client = proxies.configure({"name": "far", "url": server.url}).stdio()
        client.data("far__add", a=0, b=0)
        server.forget_sessions()
        calls = [client.start_call("far__add", a=n, b=1) for n in range(5)]
        assert [text_of(client.answer(call)["result"]) for call in calls] == [*"12345"]
        assert server.events == ["add"] * 6


def test_a_server_that_goes_away_is_named_and_found_again(proxies):
    with RemoteServer() as server:
        client = proxies.configure({"name": "far", "url": server.url}).stdio(era="modern")
        client.data("far__add", a=0, b=0)
    assert "far" in error_of(client.call("far__add", a=0, b=0))
    eventually(lambda: "cannot be reached" in client.search("add").get("failed", {}).get("far", ""))
    with RemoteServer(port=server.port):
        eventually(lambda: not client.call("far__add", a=0, b=0).get("isError"))


@pytest.mark.parametrize("json_response", [False, True])
def test_an_oversized_answer_fails_only_its_call(proxies, json_response):
    with RemoteServer(json_response=json_response) as server:
        proxies.configure({"name": "far", "url": server.url}, server={"max_message_mb": 4})
        client = proxies.stdio()
        assert len(text_of(client.call("far__flood", size=1_500_000))) == 1_500_000
        assert "far" in error_of(client.call("far__flood", size=5_000_000))
        assert client.data("far__add", a=1, b=1) == {"result": 2}


def test_a_rejected_header_is_not_mistaken_for_a_missing_login(proxies):
    with RemoteServer(oauth=True) as server:
        entry = {"name": "far", "url": server.url, "headers": {"Authorization": "Bearer wrong-key"}}
        message = error_of(proxies.configure(entry).stdio().call("far__add", a=1, b=1))
    assert "check its Authorization header" in message
    assert "wrong-key" not in message + proxies.log


@pytest.mark.parametrize(("era", "transport"), [("modern", "http"), ("legacy", "sse")])
def test_only_login_opens_a_browser_and_tokens_then_refresh(proxies, tmp_path, era, transport):
    browser = tmp_path / "browser"
    browser.write_text(f"#!{sys.executable}\n{VISIT}\n")
    browser.chmod(0o755)
    proxies.env["BROWSER"] = str(browser)
    with RemoteServer(transport, oauth=True) as server:
        authority = server.authority
        client = proxies.configure({"name": "far", "url": server.url}).stdio(era=era)

        def add():
            return client.call("far__add", a=1, b=2)

        assert "needleroute login far" in error_of(add())
        assert "needleroute login far" in client.search("add")["failed"]["far"]
        assert authority.logins == 0

        login = proxies.run("login", "far")
        assert login.returncode == 0, login.stderr
        eventually(lambda: text_of(add()) == "3")
        stored = [proxies.home / "oauth", *(proxies.home / "oauth").iterdir()]
        assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in stored] == [0, 0]

        tokens = [*authority.access]
        authority.access.clear()
        assert text_of(add()) == "3"

        authority.access.clear()
        authority.refresh.clear()
        eventually(lambda: "needleroute login far" in text_of(add()))
        assert authority.logins == 1
        assert tokens[0] not in proxies.log


def test_a_registered_client_logs_in_without_a_browser_and_out_again(proxies):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        callback = f"http://127.0.0.1:{probe.getsockname()[1]}/callback"
    with RemoteServer(oauth=True) as server:
        credentials = {"client_id": "ours", "client_secret": "shared-secret"}
        server.authority.clients["ours"] = OAuthClientInformationFull(
            **credentials,
            redirect_uris=[callback],
            token_endpoint_auth_method="client_secret_basic",
        )
        oauth = {**credentials, "issuer": server.url.removesuffix("/mcp"), "redirect_uri": callback}
        proxies.configure({"name": "far", "url": server.url, "oauth": oauth})
        login = proxies.spawn(proxies.command("login", "far", "--no-browser"))
        with login.stdout, urlopen(login.stdout.readline().split()[-1].decode()):
            assert login.wait(60) == 0
        assert (len(server.authority.access), [*server.authority.clients]) == (1, ["ours"])
        assert proxies.run("login", "far", "--logout").returncode == 0
        assert "needleroute login far" in error_of(proxies.stdio().call("far__add"))


def test_login_names_the_servers_that_it_can_log_in_to(proxies):
    run = proxies.configure({"name": "local", "command": ["true"]}).run("login", "local")
    assert run.returncode == 1
    assert b"'local' is not a server with a url" in run.stderr
