import io
import json
import shlex
from pathlib import Path

import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from needleroute.config import Config, ConfigError
from needleroute.config.documents import parse_document
from needleroute.config.loader import build_config
from needleroute.config.upstreams import UpstreamConfig

seeded = settings(derandomize=True, max_examples=120, deadline=None, database=None)
words = st.text(st.sampled_from("ab1.0 é日/*,]}\"'#:-"), min_size=1, max_size=8)
servers = st.dictionaries(
    st.from_regex(r"[a-z][a-z0-9 _-]{0,6}", fullmatch=True),
    st.fixed_dictionaries(
        {
            "command": st.just("run"),
            "args": st.lists(words, max_size=3),
            "env": st.dictionaries(st.sampled_from("ABC"), words | st.integers() | st.booleans()),
        }
    ),
    max_size=3,
)
KEYS = [
    *Config.model_fields,
    *UpstreamConfig.model_fields,
    *("mcpServers", "servers", "mcp", "args", "type", "enabled", "env_file", "only", "db_path"),
    *("httpUrl", "includeTools", "env_http_headers", "excluded", "embedding_model", 1, None),
]
leaves = st.none() | st.booleans() | st.integers() | words | st.sampled_from(["${", "~", "\0", ""])
junk = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    ),
    max_leaves=10,
)
junk_entries = st.dictionaries(st.sampled_from(KEYS), junk, max_size=3).map(
    lambda extra: {"name": "s", "command": "run"} | extra
)


def load(text, name):
    return build_config(parse_document(text, Path(name)), Path(name))


def as_yaml(document):
    stream = io.StringIO()
    YAML().dump(document, stream)
    return stream.getvalue()


def by_name(config):
    return {server.name: server for server in config.upstream_servers}


@seeded
@given(servers)
def test_every_syntax_gives_the_same_servers(servers):
    expected = by_name(load(json.dumps({"mcpServers": servers}), "a.json"))
    assert {name: list(s.command[1:]) for name, s in expected.items()} == {
        name: entry["args"] for name, entry in servers.items()
    }

    lines = json.dumps({"mcpServers": servers}, indent=1, ensure_ascii=False).split("\n")
    commas = [line if line[-1] in "[{," else f"{line}," for line in lines[:-1]]
    commented = ' // "a", ]\r\n/* } */'.join([*commas, "}"])
    listed = [
        {"name": name, "command": shlex.join(["run", *entry["args"]]), "env": entry["env"]}
        for name, entry in servers.items()
    ]
    assert by_name(load(commented, "a.json")) == expected
    assert by_name(load(tomlkit.dumps({"mcp_servers": servers}), "a.toml")) == expected
    assert by_name(load(as_yaml({"upstream_servers": listed}), "a.yaml")) == expected


@settings(seeded, max_examples=400)
@given(
    st.dictionaries(st.sampled_from(KEYS), junk, max_size=3)
    | junk_entries.map(lambda entry: {"upstream_servers": [entry]})
    | junk_entries.map(lambda entry: {"mcpServers": {"s": entry}})
)
def test_any_document_loads_or_gets_a_message(document):
    try:
        assert isinstance(build_config(document, Path("a.yaml")), Config)
    except ConfigError as error:
        assert str(error).startswith("a.yaml: ")


@settings(seeded, max_examples=400)
@given(
    st.text(st.sampled_from("a: -\n\t[]{}\"'&*!|>%?<=,/\\#\0é"), max_size=20),
    st.sampled_from(["a.yaml", "a.json", "a.toml"]),
)
def test_any_text_loads_or_gets_a_message(text, name):
    try:
        assert isinstance(load(text, name), Config)
    except ConfigError as error:
        assert str(error).startswith(f"{name}: ")
