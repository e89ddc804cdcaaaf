"""Servers that are missing, slow, noisy, crashing or idle, and what outlives the proxy."""

import json
import os
import signal

import psutil
import pytest

from needleroute.config import Config
from needleroute.upstreams.survey import stored_reports, survey
from tests.support.proxies import error_of, eventually, is_running, puppet, text_of
from tests.support.wire_client import HttpClient


def pids_in(path):
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def test_bad_servers_cost_only_their_own_tools_and_are_named(proxies):
    proxies.configure(
        {"name": "missing", "command": ["no-such-program"]},
        {"name": "dying", "command": ["sh", "-c", "echo no licence >&2; exit 3"]},
        {"name": "flooding", "command": ["yes"]},
        {"name": "unset", "command": ["true", "${NO_SUCH_VARIABLE}"]},
        puppet("astray", {"cwd": "/no/such/folder"}),
        puppet("mute", {"connect_timeout": 0.5}, start_delay=100),
        puppet("slow", start_delay=100),
        puppet("good"),
    )
    client = proxies.stdio()
    assert client.data("good__echo", n=1) == {"n": 1}
    answer = eventually(lambda: len((a := client.search("echo")).get("failed", ())) == 6 and a)
    assert {tool["server"] for tool in answer["tools"]} == {"good"}
    assert "slow" in answer["pending"]
    assert not answer["failed"].keys() & answer["pending"]
    reasons = {
        "missing": "no-such-program was not found",
        "dying": "exited with status 3: no licence",
        "flooding": "not MCP",
        "unset": "NO_SUCH_VARIABLE",
        "astray": "/no/such/folder",
        "mute": "timed out",
    }
    for name, reason in reasons.items():
        assert reason in answer["failed"][name]
    assert "no licence" in error_of(client.call("dying__anything"))


def test_a_crash_fails_the_call_once_and_the_server_comes_back(proxies, tmp_path):
    client = proxies.configure(puppet()).stdio()
    before = client.data("puppet__inspect")["pid"]
    bystander = client.start_call("puppet__work", seconds=100)
    message = error_of(client.call("puppet__crash", file=str(tmp_path / "trace")))
    assert "exited with status 7: out of cheese" in message
    assert "not repeated" in error_of(client.answer(bystander)["result"])
    assert client.data("puppet__inspect")["pid"] != before
    assert (tmp_path / "trace").read_text() == "ran\n"


def test_a_call_just_after_a_death_goes_to_the_next_process(proxies):
    client = proxies.configure(puppet()).stdio()
    first = client.data("puppet__inspect")["pid"]
    os.kill(first, signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(first))
    assert client.data("puppet__inspect")["pid"] != first


def test_restarts_back_off_hide_secrets_and_recover(proxies, tmp_path):
    starts, broken = tmp_path / "starts", tmp_path / "broken"
    broken.touch()
    settings = {"env": {"API_KEY": "sk-very-secret"}}
    proxies.configure(puppet("p", settings, starts_file=str(starts), broken_while=str(broken)))
    client = proxies.stdio()
    eventually(lambda: len(pids_in(starts)) >= 4)
    assert "my key is ***" in client.search("echo")["failed"]["p"]
    assert len(pids_in(starts)) < 12
    broken.unlink()
    eventually(lambda: "p__echo" in client.found("echo"))
    assert "failed" not in client.search("echo")
    assert "sk-very-secret" not in proxies.log


def test_a_silent_call_times_out_and_is_cancelled_while_progress_keeps_one_alive(proxies):
    client = proxies.configure(puppet("p", {"timeout": 1})).stdio()
    steady = client.start_call("p__work", {"progressToken": 1}, steps=30, seconds=0.05)
    assert "timed out after 1 s" in error_of(client.call("p__work", seconds=100, tag="silent"))
    assert not client.answer(steady)["result"].get("isError")
    assert client.data("p__inspect")["cancelled"] == ["silent"]


def test_legacy_servers_that_ignore_or_die_of_the_modern_probe_still_connect(proxies):
    proxies.configure(puppet("deaf", on_probe="ignore"), puppet("frail", on_probe="exit"))
    client = proxies.stdio(era="modern")
    assert [client.data(f"{name}__inspect")["modern"] for name in ("deaf", "frail")] == [False] * 2


def test_a_tool_announced_during_start_up_is_not_lost(proxies):
    client = proxies.configure(puppet(late_tool="latecomer", instructions="Be kind.")).stdio()
    eventually(lambda: "puppet__latecomer" in client.found("latecomer"))
    assert client.search("latecomer")["instructions"] == {"puppet": "Be kind."}


def test_a_server_of_both_eras_is_called_in_each_clients_own(proxies):
    port = proxies.configure(puppet(eras=["legacy", "modern"], start_delay=1.2)).http()
    clients = [HttpClient(port, era=era).shake_hands() for era in ("modern", "legacy") * 2]
    seen = [client.data("puppet__inspect") for client in clients]
    assert [(s["modern"], s["count"]) for s in seen] == [
        (True, 1),
        (False, 1),
        (True, 2),
        (False, 2),
    ]


def test_a_child_sees_the_base_environment_and_what_is_named(proxies, tmp_path):
    proxies.env |= {
        "SECRET": "s",
        "TEAM_A": "a",
        "TEAM_B": "b",
        "SSH_AUTH_SOCK": "k",
        "no_proxy": "n",
    }
    settings = {"env": {"OWN": "${TEAM_A}!"}, "inherit_env": ["*_B"], "cwd": str(tmp_path)}
    seen = proxies.configure(puppet("p", settings)).stdio().data("p__inspect")
    assert seen["cwd"] == str(tmp_path)
    expected = {"OWN": "a!", "TEAM_B": "b", "SSH_AUTH_SOCK": "k", "no_proxy": "n"}
    assert expected.items() <= seen["env"].items()
    assert seen["env"]["PATH"] == proxies.env["PATH"]
    assert not {"SECRET", "TEAM_A", "AWS_SECRET_ACCESS_KEY"} & seen["env"].keys()


def test_only_servers_without_state_stop_when_idle(proxies, tmp_path):
    idle = {"idle_timeout": 1.5}
    proxies.configure(
        puppet("stateful", idle),
        puppet("stateless", {**idle, "stateless": True}),
        puppet("uncalled", idle, starts_file=str(tmp_path / "starts")),
    )
    client = proxies.stdio()
    stateful = client.data("stateful__inspect")["pid"]
    stateless = client.data("stateless__inspect")["pid"]
    (uncalled,) = eventually(lambda: pids_in(tmp_path / "starts"))
    eventually(lambda: not is_running(stateless) and not is_running(uncalled))
    assert client.data("stateful__inspect")["pid"] == stateful
    assert "uncalled__echo" in client.found("uncalled__echo")
    assert client.data("stateless__inspect")["count"] == 1


def test_with_a_stored_catalogue_many_servers_start_only_when_used(proxies, tmp_path):
    starts, tools = tmp_path / "starts", tmp_path / "tools.json"
    peek = {"name": "peek", "annotations": {"readOnlyHint": True}}
    tools.write_text(json.dumps([peek]))
    options = {"starts_file": str(starts), "tools_file": str(tools), "only_given_tools": True}
    proxies.configure(*(puppet(f"s{n}", **options) for n in range(12)))
    first = proxies.stdio()
    eventually(lambda: len(first.found("peek", limit=50)) == 12)
    eventually(lambda: not any(map(is_running, pids_in(starts))))
    proxies.stop(first.process)
    starts.unlink()

    client = proxies.stdio()
    eventually(lambda: len(client.found("peek", limit=50)) == 12)
    assert pids_in(starts) == []
    assert client.data("s3__peek", n=1) == {"n": 1}
    assert len(pids_in(starts)) == 1

    # What a server says when it finally starts outranks what was stored.
    tools.write_text(json.dumps([{**peek, "annotations": {"destructiveHint": True}}]))
    assert "call_destructive_tool" in error_of(client.use("call_read_tool", tool="s4__peek"))


@pytest.mark.parametrize("ending", ["end of input", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_no_descendant_outlives_the_proxy(proxies, ending):
    client = proxies.configure(puppet("stubborn", stubborn=True), puppet("meek")).stdio()
    pids = [pid for name in ("stubborn", "meek") for pid in client.data(f"{name}__breed")["pids"]]
    assert all(map(is_running, pids))
    if ending == "end of input":
        client.process.stdin.close()
    else:
        client.process.send_signal(ending)
    status = client.process.wait(60)
    if ending == signal.SIGKILL:
        eventually(lambda: not any(map(is_running, pids)))
    else:
        assert (status, [pid for pid in pids if is_running(pid)]) == (0, [])


def test_no_descendant_outlives_a_crashed_server(proxies):
    client = proxies.configure(puppet()).stdio()
    pids = client.data("puppet__breed")["pids"]
    assert "out of cheese" in text_of(client.call("puppet__crash"))
    eventually(lambda: not any(map(is_running, pids)))


def test_a_survey_stores_what_it_finds_and_leaves_nothing_running(tmp_path, home):
    servers = [
        puppet("good", starts_file=str(tmp_path / "starts"), page_size=3, instructions="Be kind."),
        {"name": "missing", "command": ["no-such-program"]},
        puppet("off", {"disabled": True}),
    ]
    config = Config.model_validate({"upstream_servers": servers})
    assert [report.state for report in stored_reports(config)] == ["unknown", "unknown", "disabled"]
    good, missing, _ = reports = survey(config)
    assert (good.state, good.instructions, missing.state) == ("ready", "Be kind.", "failed")
    assert {"echo", "breed"} < {tool["name"] for tool in good.definitions}
    assert stored_reports(config) == reports
    assert not any(map(is_running, pids_in(tmp_path / "starts")))

    newer, corrupt = sorted((home / "catalogue").iterdir())
    newer.write_text('{"format": 99}')
    corrupt.write_text('{"format": 1, "list')
    assert survey(config) == reports
    assert newer.read_text() == '{"format": 99}'
    assert json.loads(corrupt.read_text())["format"] == 1
