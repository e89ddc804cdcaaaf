"""Destructive-tool detection, and the cost of the policy, the config and the metrics."""

import itertools
import json
import time
from contextlib import closing
from pathlib import Path

import pytest

from bench.harness import race, real_tools, report, rows_of
from needleroute.config import Config, load_config
from needleroute.metrics import store
from needleroute.metrics.recorder import Recorder
from needleroute.metrics.report import summarize
from needleroute.policy.destructive import looks_destructive, looks_read_only
from needleroute.policy.plain import tools_from_dicts
from needleroute.policy.policy import Policy

# Model-labelled: of the tools that their authors mark destructive, those whose own text says that
# they delete, overwrite, pay or run arbitrary commands.
IN_SCOPE = Path(__file__).with_name("destructive_in_scope.json")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("NEEDLEROUTE_HOME", str(tmp_path))


def share(part, whole):
    return 100 * len(part & whole) / len(whole)


@pytest.mark.parametrize("name", ["train/mcp_catalog", "dev/azure_mcp"])
def test_detection_against_authors_annotations(benchmark, name):
    """The detector sees no annotation. A tool counts if its author gave a verdict either way."""
    hints = {tool["id"]: tool.get("annotations") or {} for tool in rows_of(f"{name}/tools.jsonl")}
    read_only = {id_ for id_, hint in hints.items() if hint.get("readOnlyHint")}
    destructive = {id_ for id_, hint in hints.items() if hint.get("destructiveHint")} - read_only
    judged = read_only | {id_ for id_, hint in hints.items() if "destructiveHint" in hint}
    tools = [tool for tool in rows_of(f"{name}/tools.jsonl") if tool["id"] in judged]

    def matching(test):
        return {t["id"] for t in tools if test(t["name"], t["description"], t["inputSchema"])}

    flagged, proposed = benchmark(matching, looks_destructive), matching(looks_read_only)
    names = set(json.loads(IN_SCOPE.read_text())[name])
    in_scope = {tool["id"] for tool in tools if tool["name"] in names} & destructive
    rows = {
        "destructive": (destructive, share(flagged, destructive), share(destructive, flagged)),
        "deletes, overwrites, pays or runs": (in_scope, share(flagged, in_scope), float("nan")),
        "proposed as read": (read_only, share(proposed, read_only), share(read_only, proposed)),
    }
    report(
        benchmark,
        {
            row: {
                "judged": len(judged),
                "tools": len(ids),
                "recall": recall,
                "precision": precision,
            }
            for row, (ids, recall, precision) in rows.items()
        },
    )


@pytest.mark.parametrize("count", [10, 10_000])
def test_admitting_tools(benchmark, count):
    definitions = [
        tool | {"name": f"{tool['name']}_{n}"} for n, tool in enumerate(real_tools(count))
    ]
    policy = Policy(Config(gating={"always_exclude": ["*_admin"]}, risk={"read": ["get_*"]}))
    policy.admit("known", definitions)
    contenders = {
        "first sight": lambda server: policy.admit(server, definitions),
        "already pinned": lambda _: policy.admit("known", definitions),
    }
    race(benchmark, contenders, [f"server{n}" for n in range(6)], warmup=1, block=1)


def test_recording_a_call(benchmark):
    (tool,) = tools_from_dicts([{"name": "tool"}], Config())
    with closing(Recorder(Config())) as recorder:
        race(
            benchmark, {"record": lambda ms: recorder.record_call(tool, ms, ok=True)}, range(20_000)
        )


@pytest.mark.parametrize("count", [1000, 1_000_000])
def test_summarizing(benchmark, count):
    kinds = itertools.cycle([("search", "ok"), ("route", "local"), ("call", "ok")])
    start = time.time() - 80_000
    events = [
        store.Event(start + 80_000 * n / count, *next(kinds), n % 97, f"tool{n % 200}", 0.9)
        for n in range(count)
    ]
    with closing(store.open_database(store.database_path(Config()))) as database:
        store.append(database, events)
    race(benchmark, {"24h": lambda _: summarize(Config())}, range(4), warmup=1, block=1)


@pytest.mark.parametrize("count", [10, 500])
def test_loading_a_config(benchmark, tmp_path, count):
    servers = {f"s{n}": {"command": "npx", "args": ["-y", f"s{n}"]} for n in range(count)}
    (tmp_path / "a.json").write_text(json.dumps({"mcpServers": servers}))
    lines = (f"  - name: {name}\n    command: [npx, -y, {name}]\n" for name in servers)
    (tmp_path / "a.yaml").write_text("upstream_servers:\n" + "".join(lines))
    contenders = {
        suffix: lambda _, suffix=suffix: load_config(tmp_path / f"a.{suffix}")
        for suffix in ("json", "yaml")
    }
    race(benchmark, contenders, range(12), warmup=2, block=1)
