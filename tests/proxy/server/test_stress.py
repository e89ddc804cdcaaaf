"""Big, deep, broken and excessive traffic gets the right answer or a clear refusal."""

import json
import os
import select

import psutil
import pytest

from bench.soak import soak
from tests.support.proxies import Proxies, error_of, eventually, is_running, puppet, text_of

TEN_MB = 10_000_000


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stress")
    recursive = {"type": "object", "properties": {"a": {"$ref": "#"}, "b": {"pattern": "(a+)+$"}}}
    tools = [
        {"name": "wordy", "description": "Translate poems. " + "word " * (TEN_MB // 5)},
        {"name": "recursive", "description": "Walk a tree \ud83d", "inputSchema": recursive},
    ]
    (folder / "tools.json").write_text(json.dumps(tools))
    with Proxies(folder) as proxies:
        limits = {"max_message_mb": 12, "max_calls_in_flight": 20}
        yield proxies.configure(
            puppet("p", tools_file=str(folder / "tools.json")), server=limits
        ).stdio()


def raw_result(client, *pieces):
    return client.call("p__reply_raw", pieces=pieces)


def test_ten_megabytes_cross_in_both_directions(client):
    assert client.data("p__echo", blob="x" * TEN_MB) == {"blob": "x" * TEN_MB}


def test_huge_descriptions_and_recursive_schemas_are_searchable(client):
    eventually(lambda: not client.search("poems")["pending"])
    assert len(json.dumps(client.use("search_tools", query="translate poems"))) < 10_000
    assert client.found("translate poems")[0] == "p__wordy"
    assert client.found("walk a tree")[0] == "p__recursive"
    assert client.data("p__recursive", b="a" * 100 + "!") == {"b": "a" * 100 + "!"}


@pytest.mark.parametrize(
    ("pieces", "reason"),
    [
        ([('{"x":"', 1), ("x", 13 << 20), ('"}', 1)], "larger than 12 MB"),
        ([('{"a":', 100_000), ("1", 1), ("}", 100_000)], "nested more than 200"),
        ([('{"x":"\xff"}', 1)], "UTF-8"),
    ],
    ids=["large", "deep", "invalid"],
)
def test_a_bad_answer_fails_only_its_call(client, pieces, reason):
    pid = client.data("p__inspect")["pid"]
    assert reason in error_of(raw_result(client, *pieces))
    assert client.data("p__inspect")["pid"] == pid


@pytest.mark.parametrize(
    ("line", "request_id", "code"),
    [
        (b"not json", None, -32700),
        (b"[]", None, -32600),
        (b'{"id":"a"}', "a", -32600),
        (b'{"id":{},"method":"ping"}', None, -32600),
        (b'{"id":"a","method":"ping","params":[1]}', "a", -32602),
        (b'{"id":"a","method":"no/such"}', "a", -32601),
        (b'{"id":"a","method":"tools/call"}', "a", -32602),
        (b'{"id":"a","method":"ping","params":{"x":"\xff"}}', "a", -32700),
        (b'{"id":"a","method":"ping","params":' + b"[" * 100_000, "a", -32600),
        (b'{"method":"ping","params":{"x":"%s"},"id":"a"}' % (b"x" * (13 << 20)), "a", -32600),
        (
            b'{"id":"a","method":"ping","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"1"}}}',
            "a",
            -32022,
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_bad_request_is_refused_under_its_id(client, line, request_id, code):
    client.write(line + b"\n")
    assert client.answer(request_id)["error"]["code"] == code
    assert client.request("ping") == {}


def test_stray_output_and_a_noisy_stderr_are_ignored(client):
    assert text_of(client.call("p__make_noise", lines=1000)) == "done"


def test_calls_past_the_limit_are_refused_until_others_end(client):
    calls = [client.start_call("p__work", seconds=100) for _ in range(21)]
    assert "max_calls_in_flight" in client.answer(calls.pop())["error"]["message"]
    client.send({"jsonrpc": "2.0", "id": calls[0], "method": "ping"})
    assert "still running" in client.answer(calls[0])["error"]["message"]
    for call in calls:
        client.cancel(call)
    eventually(lambda: "result" in client.exchange("ping"))


def test_a_client_that_stops_reading_is_no_longer_read_and_loses_nothing(proxies):
    process = proxies.spawn(proxies.configure(puppet()).command("serve"))
    call = {
        "name": "call_tool",
        "arguments": {"tool": "puppet__echo", "arguments": {"x": "x" * 2**20}},
    }
    stdin, sent, unsent = process.stdin.fileno(), 0, b""
    os.set_blocking(stdin, False)
    while select.select([], [stdin], [], 1 if sent > 33 else 60)[1]:
        if not unsent:
            sent += 1
            assert sent < 400, "the proxy never stopped reading"
            unsent = (
                json.dumps({"id": sent, "method": "tools/call", "params": call}).encode() + b"\n"
            )
        unsent = unsent[os.write(stdin, unsent) :]
    answered = [json.loads(process.stdout.readline()) for _ in range(33)]
    assert [(a["id"], len(a["result"]["structuredContent"]["x"])) for a in answered] == [
        (n, 2**20) for n in range(1, 34)
    ]
    children = psutil.Process(process.pid).children()
    process.stdout.close()
    assert process.wait(60) == 0
    assert not [child for child in children if is_running(child.pid)]


def test_a_home_that_cannot_be_written_still_serves(proxies):
    proxies.home.write_text("a file, where a folder should be")
    client = proxies.configure(puppet()).stdio()
    assert client.data("puppet__echo", n=1) == {"n": 1}
    eventually(lambda: client.found("erase a disk")[:1] == ["puppet__wipe_disk"])
    assert "cannot store the tools of puppet" in proxies.log


def test_two_proxies_share_one_home(proxies):
    proxies.configure(puppet())
    clients = [proxies.stdio(era=era) for era in ("legacy", "modern")]
    for client in clients:
        eventually(lambda client=client: client.found("erase a disk")[:1] == ["puppet__wipe_disk"])
    assert '"warning"' not in proxies.log


def test_a_small_soak(tmp_path):
    report = soak(tmp_path, calls=4000, clients=10, kill_every=0.3)
    assert report.faults() == []
    assert report.kills and report.interrupted
