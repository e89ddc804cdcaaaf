import json
import sys
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

from needleroute.config import Config, ConfigError, load_config
from needleroute.config.json_schema import config_schema

EVERY_SECTION = """\
upstream_servers:
  - name: filesystem
    transport: stdio
    command: ["npx", "-y", "@modelcontextprotocol/server-filesystem", "/"]
    env:
      KEY: value
toolgate:
  top_k: 10                    # A comment
  phase1_max_desc: 200
  embedding_model: sentence-transformers/all-MiniLM-L6-v2
  session_boost: 0.15
  session_window: 5
needle:
  model_path: null
  confidence_threshold: 0.7
  always_escalate_destructive: true
escalation:
  provider: bedrock
  model: anthropic.claude-haiku-4-5-20251001-v1:0
  region: us-east-1
  max_tokens: 1024
  temperature: 0.0
gating:
  always_include: ["read_*", "list_*"]
  always_exclude: ["*_admin", "delete_*"]
metrics:
  enabled: true
  db_path: ~/.needleroute/metrics.sqlite
"""


@pytest.fixture
def load(tmp_path):
    def load(content, name="config.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = json.dumps(content)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_config(path)

    return load


def test_every_section_loads(load):
    config = load(EVERY_SECTION)
    assert config.upstream_servers[0].command[-1] == "/"
    assert config.upstream_servers[0].env == {"KEY": "value"}
    assert config.toolgate.embedding_model == "sentence-transformers/all-MiniLM-L6-v2"
    assert config.needle.confidence_threshold == 0.7
    assert config.escalation.region == "us-east-1"
    assert config.gating.always_exclude == ("*_admin", "delete_*")
    assert Path(config.metrics.db_path) == Path.home() / ".needleroute/metrics.sqlite"


def test_the_default_file_is_optional_but_a_named_one_is_not(home):
    assert load_config() == Config()
    (home / "config.yaml").write_text("mode: direct")
    assert load_config().mode == "direct"
    with pytest.raises(ConfigError, match=r"absent\.yaml: no such file"):
        load_config(home / "absent.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks_and_crlf_change_nothing(load, encoding):
    assert load(EVERY_SECTION.replace("\n", "\r\n").encode(encoding)) == load(EVERY_SECTION)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "gating:\nupstream_servers:\n", "{}"])
def test_empty_files_and_sections_mean_the_defaults(load, text):
    assert load(text) == Config()


def test_values_in_env_and_command_stay_as_typed(load):
    (server,) = load(
        "upstream_servers:\n- name: 7\n  command: [run, 1.10, 007, true]\n"
        "  env: {A: 1.10, B: 0x1F, C: true, D: 8080, E: 2025-01-01, F: no, G: 1e3, H: null}"
    ).upstream_servers
    assert (server.name, server.command) == ("7", ("run", "1.10", "007", "true"))
    assert list(server.env.values()) == ["1.10", "0x1F", "true", "8080", "2025-01-01", "no", "1e3"]


@pytest.mark.parametrize(
    ("entry", "command"),
    [
        ({"command": "npx -y 'a b' #c"}, ("npx", "-y", "a b", "#c")),
        ({"command": "npx -y", "args": ["a b"]}, ("npx", "-y", "a b")),
        ({"command": ["npx"], "args": "-y a"}, ("npx", "-y", "a")),
        ({"command": r"C:\Program Files\n.exe", "args": ["a"]}, (r"C:\Program Files\n.exe", "a")),
        ({"command": r"node C:\tools\a.js"}, ("node", r"C:\tools\a.js")),
        ({"command": "ls", "args": ["~/é/", "~1.2"]}, ("ls", f"{Path.home()}/é/", "~1.2")),
    ],
)
def test_commands_as_people_write_them(load, entry, command):
    assert (
        load({"upstream_servers": [{"name": "s", **entry}]}).upstream_servers[0].command == command
    )
    assert load({"mcpServers": {"s": entry}}).upstream_servers[0].command == command


def test_a_program_with_spaces_in_its_path_is_not_split(load, tmp_path):
    program = tmp_path / "Mes outils é" / "run me"
    program.parent.mkdir()
    program.touch()
    config = load({"mcpServers": {"s": {"command": str(program)}}})
    assert config.upstream_servers[0].command == (str(program),)


def test_paths_are_relative_to_the_file(load, tmp_path):
    (tmp_path / ".env").write_text("A=from file\nB=loses\n")
    config = load(
        "upstream_servers: [{name: s, command: x, cwd: sub, env_file: .env, env: {B: wins}}]\n"
        "metrics: {db_path: m.sqlite}\ntoolgate: {embedding_model: ./model}"
    )
    assert config.upstream_servers[0].cwd == str(tmp_path / "sub")
    assert config.upstream_servers[0].env == {"A": "from file", "B": "wins"}
    assert config.metrics.db_path == str(tmp_path / "m.sqlite")
    assert config.toolgate.embedding_model == str(tmp_path / "model")


def test_an_unset_variable_costs_only_its_server(load, monkeypatch):
    monkeypatch.setenv("SET", "${NOT_AGAIN}")
    config = load(
        """
        upstream_servers:
          - name: a
            command: [x, "${SET}", "${UNSET:-b}", "$${SET}", "$SET", "${OWN}"]
            env: {OWN: 1}
          - {name: b, url: "http://127.0.0.1/", headers: {Authorization: "Bearer ${UNSET}"}}
          - {name: c, command: "${UNSET}", disabled: true}
        """
    )
    assert config.upstream_servers[0].command[1:] == (
        "${NOT_AGAIN}",
        "b",
        "${SET}",
        "$SET",
        "${OWN}",
    )
    assert list(config.unusable_servers) == ["b"]
    assert "headers.Authorization: the environment variable UNSET" in config.unusable_servers["b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("toolgate: {topk: 3}", "toolgate.topk: unknown key; did you mean `top_k`?"),
        ("top_k: 3", "did you mean to put it under `toolgate`?"),
        ("mcpservers: {}", "did you mean `mcpServers`?"),
        ("mcpServers: {}\ngatng: {}", "did you mean `gating`?"),
        ("upstream_servers: [{name: a, comand: x}]", "[0]: comand: unknown key; did you mean"),
        ("upstream_servers: [{command: x}]", "upstream_servers[0]: name: is missing"),
        ("upstream_servers: [{name: a}]", "give either command or url"),
        ("upstream_servers: [{name: a, url: u}, {name: a, url: u}]", "name 'a'; rename one"),
        ("upstream_servers: [{name: a, command: x 'y}]", "a quote is not closed"),
        ("toolgate: {top_k: many}", "toolgate.top_k: should be a whole number"),
        ("needle: {confidence_threshold: 70}", "less than or equal to 1"),
        ("gating: {always_exclude: 'a, b'}", "write each glob as its own item"),
        ("gating: {only: {nobody: [a]}}", "gating.only.nobody: no server has this name"),
        ("gating:\n  always_exclude: [*_admin]", "put a value that starts with * in quotes"),
        ("gating:\n\talways_exclude: []", "indent with spaces"),
        ("mode: direct\nmode: search", "line 2 is not valid YAML (found duplicate key"),
        ("state: {url: '${UNSET}'}", "state.url: the environment variable UNSET is not set"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "the key 'a' appears twice"),
        ('{"mcpServers": {\n"a": "C:\\Users"}}', "line 2, column 9 is not valid JSON"),
        ("upstream_servers: [{name: a, command: '', args: [b]}]", "command: is empty"),
        ("gating: {always_exclude: [\u201cdrop_*\u201d]}", "has curly quotes"),
        ("```yaml\nmode: direct\n```", "line 1 has a Markdown code fence"),
        ('{"a":\n\u00a01}', "line 2 has a no-break space"),
        ("- a\n- b", "it should hold keys"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a: &a [*a]", "nested more than 64 deep"),
        ('{"a":' + "[" * 100_000, "nested more than 64 deep"),
        (b"mode: direct\n# caf\xe9", "line 2 is not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_config_names_the_file_the_key_and_the_fix(load, tmp_path, text, message):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert str(error.value).startswith(f"{tmp_path / 'config.yaml'}: ")
    assert message in str(error.value)


def test_aliases_cannot_blow_up(load):
    lines = ["x-0: &a0 [x]", *(f"x-{n}: &a{n} [{f'*a{n - 1},' * 9}]" for n in range(1, 12))]
    with pytest.raises(ConfigError, match="more than 2,000,000 values"):
        load("\n".join(lines))


@pytest.mark.parametrize(
    "text",
    [
        "server: {tokens: [{token: hunter2, tenant: a}]}",
        "upstream_servers: [{name: a, command: x, env: {K: hunter2, K: hunter2}}]",
        "upstream_servers: [{name: a, command: x, env: [K=hunter2]}]",
        "env: {K: 'hunter2}",
    ],
)
def test_messages_do_not_quote_secrets(load, text):
    with pytest.raises(ConfigError) as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_a_client_file_loads_as_it_is(load, caplog):
    config = load(
        """// Saved by an editor.
        {"preferences": {"theme": "dark"}, "model": "x", /* ours: */ "mode": "direct",
         "mcpServers": {
           "web": {"type": "streamable-http", "url": "http://127.0.0.1//a,]", "autoApprove": []},
           "off": {"command": "x", "disabled": true, "disabledTools": ["drop"], "agrs": []},
           "broken": {"type": "http"},
           "router": {"command": "/opt/bin/needleroute", "args": ["serve"],},
        },}""",
        "claude_desktop_config.json",
    )
    web, off = config.upstream_servers
    assert (web.transport, web.url, off.disabled) == ("http", "http://127.0.0.1//a,]", True)
    assert (config.mode, config.gating.always_exclude) == ("direct", ("off__drop",))
    assert list(config.unusable_servers) == ["broken"]
    assert "ignoring agrs; did you mean args?" in caplog.text


def test_vs_code_dialect(load, tmp_path, monkeypatch):
    monkeypatch.setenv("INPUT_API_KEY", "typed")
    monkeypatch.setenv("REGION", "eu")
    entry = {
        "command": "x",
        "args": ["${workspaceFolder}${/}a", "${env:REGION}"],
        "cwd": "sub",
        "env": {"KEY": "${input:api-key}"},
    }
    (server,) = load({"inputs": [], "servers": {"s": entry}}, ".vscode/mcp.json").upstream_servers
    assert server.command == ("x", str(tmp_path / "a"), "eu")
    assert (server.env, server.cwd) == ({"KEY": "typed"}, str(tmp_path / "sub"))


def test_codex_dialect(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    config = load(
        """model = "o"
        [mcp_servers.local]
        command = "x"
        env_vars = ["HOME"]
        startup_timeout_sec = 20.5
        enabled_tools = ["a", "b"]
        disabled_tools = ["b"]
        enabled = false
        [mcp_servers.remote]
        url = "http://127.0.0.1/mcp"
        bearer_token_env_var = "TOKEN"
        http_headers = { X-Team = "7" }
        """,
        "config.toml",
    )
    local, remote = config.upstream_servers
    assert (local.disabled, local.inherit_env, local.connect_timeout) == (True, ("HOME",), 20.5)
    assert remote.headers == {"X-Team": "7", "Authorization": "Bearer t"}
    assert (config.gating.only, config.gating.always_exclude) == (
        {"local": ("a", "b")},
        ("local__b",),
    )


def test_gemini_dialect(load, monkeypatch):
    monkeypatch.setenv("TOKEN", "t")
    servers = {
        "new": {"httpUrl": "http://127.0.0.1/a", "headers": {"K": "$TOKEN"}, "timeout": 3000},
        "old": {"url": "http://127.0.0.1/b"},
    }
    document = {"mcpServers": servers, "mcp": {"excluded": ["old"]}}
    new, old = load(document, ".gemini/settings.json").upstream_servers
    assert (new.transport, new.headers, new.timeout, new.disabled) == ("http", {"K": "t"}, 3, False)
    assert (old.transport, old.disabled) == ("sse", True)


def test_a_server_that_only_works_on_the_needleroute_folder_is_kept(load):
    entry = {"command": sys.executable, "args": ["serve", "/code/needleroute"]}
    assert len(load({"mcpServers": {"files": entry}}).upstream_servers) == 1


def test_the_published_schema_is_current():
    published = Path(__file__).parents[3] / "docs" / "config.schema.json"
    fix = "run `needleroute schema > docs/config.schema.json`"
    assert json.loads(published.read_text()) == config_schema(), fix


def test_the_schema_accepts_good_configs_and_rejects_typos():
    validator = jsonschema.Draft202012Validator(config_schema())
    validator.check_schema(config_schema())
    validator.validate(YAML(typ="safe").load(EVERY_SECTION))
    validator.validate({"upstream_servers": [{"name": "a", "command": "x y", "env": {"N": 1}}]})
    assert not validator.is_valid({"toolgate": {"topk": 3}})
