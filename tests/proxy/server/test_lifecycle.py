"""Start-up, direct mode, and changes while a client is connected."""

import json
import subprocess

import pytest

from tests.support.proxies import error_of, eventually, is_running, puppet
from tests.support.wire_client import ERAS

PING = b'{"jsonrpc":"2.0","id":1,"method":"ping"}\n'


def test_the_handshake_never_waits_but_an_early_call_or_search_does(proxies, tmp_path):
    gate = tmp_path / "gate"
    entry = puppet("late")
    entry["command"][:0] = ["sh", "-c", f'until [ -e {gate} ]; do sleep 0.05; done; exec "$@"', "-"]
    client = proxies.configure(entry).stdio()
    assert "search_tools" in client.listed()
    call = client.start_call("late__echo", n=1)
    search = client.start("tools/call", name="search_tools", arguments={"query": "echo"})
    assert client.request("ping") == {}
    assert client.received == []
    gate.touch()
    assert client.answer(call)["result"]["structuredContent"] == {"n": 1}
    answer = client.answer(search)["result"]["structuredContent"]
    assert answer["tools"] or answer["pending"] == ["late"]


def test_with_no_servers_there_is_still_a_working_proxy(proxies):
    client = proxies.configure().stdio()
    assert client.search("anything")["tools"] == []
    eventually(lambda: client.search("anything")["backend"] == "onnx")
    routed = client.use("route", request="anything", execute=True)["structuredContent"]
    assert (routed["decided_by"], routed["tool"], routed["result"]) == ("undecided", None, None)
    assert "route_agent_step" not in client.listed()
    assert client.request("resources/list") == {"resources": []}


def test_the_reference_backend_ranks_on_jax(proxies):
    client = proxies.configure(puppet()).stdio("--reference")
    answer = eventually(lambda: not (a := client.search("erase a disk"))["pending"] and a)
    assert (answer["backend"], answer["tools"][0]["id"]) == ("jax", "puppet__wipe_disk")


def test_stdio_serves_without_the_sdk_and_from_plain_files(proxies, tmp_path):
    call = {"name": "call_tool", "arguments": {"tool": "puppet__echo", "arguments": {"n": 1}}}
    last_line = json.dumps({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call})
    (tmp_path / "in").write_bytes(PING + last_line.encode())
    proxies.configure(puppet()).env["PYTHONPROFILEIMPORTTIME"] = "1"
    with (tmp_path / "in").open() as stdin, (tmp_path / "out").open("w") as stdout:
        process = proxies.spawn(proxies.command("serve"), stdin=stdin, stdout=stdout)
        assert process.wait(60) == 0
    answers = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    assert [answer["id"] for answer in answers] == [1, 2]
    imported = {line.rpartition("|")[2].strip() for line in proxies.log.splitlines()}
    assert "uvloop" in imported
    assert not imported & {"mcp", "jax", "boto3", "uvicorn"}


def test_plain_asyncio_serves_where_there_is_no_uvloop(proxies, tmp_path):
    (tmp_path / "uvloop.py").write_text("raise ImportError")
    proxies.configure(puppet()).env["PYTHONPATH"] = str(tmp_path)
    client = proxies.stdio()
    pid = client.data("puppet__inspect")["pid"]
    client.process.stdin.close()
    assert (client.process.wait(60), is_running(pid)) == (0, False)


def test_a_bad_config_is_one_message_and_nothing_on_stdout(proxies):
    run = proxies.configure({"name": "both", "command": ["a"], "url": "b"}).run("serve", input=PING)
    assert (run.returncode, run.stdout) == (2, b"")
    assert b"either command or url" in run.stderr
    assert b"Traceback" not in run.stderr


@pytest.mark.parametrize("era", ERAS)
def test_direct_mode_lists_every_tool_and_passes_on_list_changes(proxies, era):
    only_a = [{"name": "only_a", "extra": {"kept": 1}}, {"name": "hidden"}]
    servers = puppet("a", tools=only_a, eras=ERAS, instructions="Use a well."), puppet("b")
    proxies.configure(*servers, mode="direct", prefix=False, gating={"always_exclude": ["hidden"]})
    client = proxies.stdio(era=era)
    listed = eventually(lambda: "b__echo" in (tools := client.listed()) and tools)
    assert listed["only_a"]["extra"] == {"kept": 1}
    assert "a__echo" in listed
    assert not listed.keys() & {"echo", "hidden", "search_tools"}
    assert client.use("only_a", n=1)["structuredContent"] == {"n": 1}
    for name in ("echo", "hidden", "a__hidden"):
        assert client.exchange("tools/call", name=name)["error"]["code"] == -32602

    client.listen(toolsListChanged=True)
    client.received.clear()
    client.use("a__grow", kind="tools", entry={"name": "fresh"})
    client.notification("notifications/tools/list_changed")
    assert "fresh" in client.listed()
    eventually(lambda: "a: Use a well." in client.shake_hands().offer.get("instructions", ""))


def test_config_edits_apply_without_dropping_the_client_or_untouched_servers(proxies):
    client = proxies.configure(puppet("kept"), puppet("dropped")).stdio()
    kept, dropped = (client.data(f"{name}__inspect")["pid"] for name in ("kept", "dropped"))
    under_way = client.start_call("dropped__work", steps=1, seconds=2.5)

    proxies.configure(puppet("kept"), puppet("added"), gating={"always_exclude": ["wipe_disk"]})
    client.notification("notifications/tools/list_changed")
    assert "kept, added" in client.listed()["search_tools"]["description"]
    assert client.data("added__echo", n=1) == {"n": 1}
    assert "Unknown tool" in error_of(client.call("kept__wipe_disk"))
    assert "Unknown tool" in error_of(client.call("dropped__echo"))
    assert not client.answer(under_way)["result"].get("isError")
    eventually(lambda: not is_running(dropped))

    proxies.config_path.write_text("{broken")
    eventually(lambda: "keeping the previous config" in proxies.log)
    assert client.data("kept__inspect")["pid"] == kept


def test_an_approval_reaches_a_running_proxy(proxies):
    client = proxies.configure(puppet("p"), trust={"strict": True}).stdio()
    assert "needleroute approve" in error_of(client.call("p__echo"))
    assert client.found("echo") == []
    approval = proxies.run("approve", "--yes", stdin=subprocess.DEVNULL)
    assert approval.returncode == 0, approval.stderr
    eventually(lambda: "p__echo" in client.found("echo"))
    assert client.data("p__echo", n=1) == {"n": 1}
