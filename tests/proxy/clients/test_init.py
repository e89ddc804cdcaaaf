import json
import stat
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import tomlkit

from needleroute.clients.locations import find_sources
from needleroute.config import load_config
from needleroute.config.documents import read_document
from needleroute.inventory import take_inventory
from tests.support.commands import run, run_json
from tests.support.listed_server import listed_server, tool

FILES = {
    "claude-desktop": (".config/Claude/claude_desktop_config.json", "mcpServers"),
    "claude-code": (".claude.json", "mcpServers"),
    "cursor": (".cursor/mcp.json", "mcpServers"),
    "vscode": (".config/Code/User/mcp.json", "servers"),
    "codex": (".codex/config.toml", "mcp_servers"),
    "gemini": (".gemini/settings.json", "mcpServers"),
}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the paths here are Linux's")


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    folder = tmp_path / "zoë"
    (folder / "project").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(folder))
    for name in (
        "XDG_CONFIG_HOME",
        "CODEX_HOME",
        "CLAUDE_CONFIG_DIR",
        "CURSOR_CONFIG_DIR",
        "GEMINI_CLI_HOME",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(folder / "project")
    return folder


@pytest.fixture
def server(tmp_path):
    def server(name="notes", **extra):
        tools = [tool("get_note", "Get a note."), tool("add_note"), tool("share_note")]
        return listed_server(tmp_path / f"{name}.json", tools) | extra

    return server


def write(path, document):
    path = Path.home() / path
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".toml":
        path.write_text("# Mine.\n" + tomlkit.dumps(document))
    else:
        path.write_text("// Mine.\n" + json.dumps(document, indent=2), "utf-8-sig", newline="\r\n")
    return path


def install(client, servers, **settings):
    path, key = FILES[client]
    return write(path, {"theme": "dark", **settings, key: servers})


def listed(client):
    path, key = FILES[client]
    return read_document(Path.home() / path)[key]


def reachable(path=None):
    servers = take_inventory(load_config(path), "none")
    return {each.id: each.risk for server in servers for each in server.tools}


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in paths}


@pytest.mark.parametrize("client", FILES)
def test_import_switch_and_undo(client, server, home, user):
    path = install(
        client,
        {
            "notes": server(env={"KEY": "hunter2-secret", "PORT": 80}),
            "broken": {"command": "absent-program"},
        },
    )
    path.chmod(0o640)
    original = path.read_bytes()

    run("init", "--switch", "--dry-run")
    assert snapshot(home, user) == {path: original}
    assert "hunter2" not in run("init").output
    assert path.read_bytes() == original
    assert load_config().upstream_servers[0].env == {"KEY": "hunter2-secret", "PORT": "80"}

    assert run_json("init", "--switch")["clients"][0]["switched"] == ["notes"]
    assert set(listed(client)) == {"needleroute", "broken"}
    assert listed(client)["needleroute"]["args"][-1] == str(home / "config.yaml")
    assert (b"Mine." in path.read_bytes(), read_document(path)["theme"]) == (True, "dark")
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    secret_files = [file for file, data in snapshot(home).items() if b"hunter2" in data]
    assert {stat.S_IMODE(file.stat().st_mode) for file in secret_files} == {0o600}

    before = snapshot(user, home / "backups"), (home / "config.yaml").read_bytes()
    run("init", "--switch")
    assert (snapshot(user, home / "backups"), (home / "config.yaml").read_bytes()) == before

    run("init", "--undo")
    assert path.read_bytes() == original
    assert "nothing to undo" in run("init", "--undo").stdout


def test_the_entry_that_it_writes_serves_without_the_shells_environment(server):
    install("claude-desktop", {"notes": server()})
    run("init", "--switch")
    entry = listed("claude-desktop")["needleroute"]
    hello = {
        "protocolVersion": "2025-11-25",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    }
    call = {"name": "call_tool", "arguments": {"tool": "notes__add_note", "arguments": {}}}
    with subprocess.Popen(
        [entry["command"], *entry["args"]],
        env=entry["env"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as proxy:
        for number, (method, params) in enumerate([("initialize", hello), ("tools/call", call)]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=proxy.stdin, flush=True)
            answer = next(m for m in map(json.loads, proxy.stdout) if m.get("id") == number)
    assert answer["result"]["content"][0]["text"] == "ran add_note"


@pytest.mark.parametrize("client", ["cursor", "codex"])
def test_undo_keeps_later_edits_and_reverses_every_switch(client, server):
    first, second = server("first"), server("second")
    install(client, {"first": first})
    run("init", "--switch")
    install(client, {**listed(client), "second": second})
    run("init", "--switch")
    assert list(listed(client)) == ["needleroute"]
    path = install(client, {**listed(client), "later": {"command": "x"}}, font=14)
    run("init", "--undo")
    assert listed(client) == {"first": first, "second": second, "later": {"command": "x"}}
    assert read_document(path)["font"] == 14


def test_twins_merge_and_namesakes_do_not(server, home):
    (home / "config.yaml").write_text("# Keep me.\ntoolgate:\n  top_k: 3  # And me.\n")
    install("claude-desktop", {"notes": server()})
    install("cursor", {"same": server(), "notes": server("other", disabledTools=["add_note"])})
    run("init")
    assert [each.name for each in load_config().upstream_servers] == ["notes", "notes-cursor"]
    assert load_config().gating.always_exclude == ("notes-cursor__add_note",)
    assert (
        (home / "config.yaml")
        .read_text()
        .startswith("# Keep me.\ntoolgate:\n  top_k: 3  # And me.\n")
    )


def test_claude_codes_rules_carry_over(server, user):
    servers = {name: server(name) for name in ("my.notes", "denied", "off")}
    elsewhere = {str(user / "other"): {"disabledMcpServers": ["off"]}}
    install("claude-code", servers, projects=elsewhere)
    write(".claude/settings.json", {"permissions": {"deny": ["Bash(rm:*)", "mcp__denied"]}})
    rules = {"deny": ["mcp__my_notes__share_*"], "ask": ["mcp__my_notes__add_note"]}
    write("other/.claude/settings.local.json", {"permissions": rules})
    run("init", "--switch")
    assert reachable() == {"my.notes__get_note": "write", "my.notes__add_note": "destructive"}
    assert set(listed("claude-code")) == {"needleroute", "off"}


def test_other_clients_rules_carry_over(server):
    install("cursor", {"a": server("a")})
    write(".cursor/cli-config.json", {"permissions": {"deny": ["Mcp(a:*_note)"]}})
    install(
        "codex", {"b": server("b", enabled_tools=["get_note"]), "c": server("c", enabled=False)}
    )
    gemini = {"d": server("d", excludeTools=["get_note"]), "e": server("e")}
    install("gemini", gemini, mcp={"excluded": ["e"]})
    rule = {"mcpName": "d", "toolName": "share_note", "decision": "deny"}
    write(".gemini/policies/mine.toml", {"rule": [rule]})
    run("init")
    assert set(reachable()) == {"b__get_note", "d__add_note"}


def test_a_client_whose_allow_list_lacks_us_is_not_switched(server):
    install("gemini", {"notes": server()}, mcp={"allowed": ["notes"]})
    assert "do not allow a server called needleroute" in run("init", "--switch", exit_code=1).stdout
    assert list(listed("gemini")) == ["notes"]


def test_a_client_never_gains_a_server_that_it_has_disabled(server):
    install("cursor", {"notes": server()})
    run("init", "--switch")
    install("codex", {"notes": server(enabled=False), "other": server("other")})
    assert "it disables notes" in run("init", "--switch", exit_code=1).stdout
    assert set(listed("codex")) == {"notes", "other"}
    assert "notes__get_note" in reachable()


def test_a_projects_servers_stay_in_that_project(server, user):
    install("cursor", {"mine": server("mine")})
    path = write("project/.mcp.json", {"mcpServers": {"theirs": server("theirs")}})
    assert run_json("init", "--switch")["project_files"] == [str(path)]
    assert list(read_document(path)["mcpServers"]) == ["theirs"]

    config = Path(run_json("init", "--switch", "--project")["config"])
    assert read_document(path)["mcpServers"]["needleroute-project"]["args"][-1] == str(config)
    assert [each.name for each in load_config().upstream_servers] == ["mine"]
    assert [(s.name, s.cwd) for s in load_config(config).upstream_servers] == [
        ("theirs", str(user / "project"))
    ]


def test_secrets_that_the_client_holds_stay_with_it(server, home, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    install("vscode", {"notes": server(env={"A": "${input:api-key}", "B": "${env:TOKEN}"})})
    assert run_json("init", "--switch")["clients"][0]["servers"][0]["state"] == "needs_variable"
    assert listed("vscode")["needleroute"]["env"] == {
        "NEEDLEROUTE_HOME": str(home),
        "INPUT_API_KEY": "${input:api-key}",
        "TOKEN": "${env:TOKEN}",
    }
    assert "hunter2" not in (home / "config.yaml").read_text()


def test_read_tools_are_proposed_and_never_assumed(server):
    install("cursor", {"notes": server()})
    assert run_json("init")["proposed_read"] == ["notes__get_note"]
    assert reachable()["notes__get_note"] == "write"
    run("init", "--accept-read")
    assert reachable()["notes__get_note"] == "read"


def test_a_server_that_needs_a_login_is_named_and_left_with_the_client(server):
    class Unauthorized(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Bearer")
            self.send_header("Content-Length", "0")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Unauthorized) as remote:
        threading.Thread(target=remote.serve_forever, daemon=True).start()
        install(
            "cursor",
            {"notes": server(), "crm": {"url": f"http://127.0.0.1:{remote.server_port}/mcp"}},
        )
        assert "needleroute login crm" in run("init", "--switch").stdout
        remote.shutdown()
    assert set(listed("cursor")) == {"needleroute", "crm"}


def test_one_broken_file_or_entry_costs_only_itself(server):
    install("cursor", {}).write_text('{"mcpServers": {')
    install("gemini", {"notes": server(), "bad": {"type": "http"}})
    cursor, gemini = run_json("init", exit_code=1)["clients"]
    assert "is not valid JSON" in cursor["problem"]
    assert [each["state"] for each in gemini["servers"]] == ["ready", "skipped"]


@pytest.mark.parametrize(
    ("platform", "folder"),
    [("darwin", "Library/Application Support"), ("win32", "AppData/Roaming")],
)
def test_desktop_apps_are_found_on_other_systems(platform, folder, user, monkeypatch):
    path = write(f"{folder}/Claude/claude_desktop_config.json", {})
    monkeypatch.delenv("APPDATA", raising=False)
    monkeypatch.setattr(sys, "platform", platform)
    assert [source.path for source in find_sources(user)] == [path]
