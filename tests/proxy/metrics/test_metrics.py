import json
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from needleroute.config import Config
from needleroute.metrics import store
from needleroute.metrics.recorder import Recorder
from needleroute.metrics.report import PeriodError, period_seconds, summarize
from needleroute.policy.plain import tools_from_dicts
from needleroute.routing.results import Decision, Hit, SearchResult
from tests.support.commands import run, run_json

DEFINITIONS = [
    {"name": name, "description": "d" * 3939, "inputSchema": {"type": "object"}} for name in "ab"
]
CATALOGUE_TOKENS = 2000
A, B = TOOLS = tools_from_dicts(DEFINITIONS, Config())
WRITER = """
import sys, time
from needleroute.config import Config
from needleroute.metrics.recorder import Recorder
from needleroute.policy.plain import tools_from_dicts
recorder, (tool,) = Recorder(Config()), tools_from_dicts([{"name": sys.argv[1]}], Config())
for _ in range(int(sys.argv[2])):
    recorder.record_call(tool, 1, ok=True)
    time.sleep(0.001)
recorder.close()
"""


def record_a_session(config, server="s"):
    def route(decided_by, cause, tool, **fields):
        decision = Decision(
            decided_by=decided_by,
            tool=tool,
            confidence=0.5,
            reason="",
            cause=cause,
            candidates=[],
            **fields,
        )
        recorder.record_route(f"private {decided_by}", decision, 10, 400)

    with closing(Recorder(config)) as recorder:
        recorder.set_tools(server, TOOLS)
        recorder.record_search("private \ud800", SearchResult([Hit(A, 1)], 0.9, [], "onnx"), 2, 400)
        recorder.record_call(A, 7, ok=True, query="private search")
        recorder.record_call(B, 9, ok=False, query="private failure")
        route("local", "confident", A, arguments={"x": "private"})
        usage = SimpleNamespace(input_tokens=150, output_tokens=50, cost_usd=0.002)
        route("escalated", "destructive", B, usage=usage)
        route("undecided", "low_confidence", None)
        return recorder.prometheus_text()


def test_the_summary_adds_up():
    compact = [json.dumps(each, separators=(",", ":")) for each in DEFINITIONS]
    assert len("".join(compact)) / 4 == CATALOGUE_TOKENS
    record_a_session(Config())
    summary = run_json("metrics", "--last", "24h")
    expected = {
        "total_decisions": 4,
        "failed_calls": 1,
        "escalation_rate": 1 / 3,
        "average_confidence": 0.6,
        "average_latency_ms": 8,
        "tokens_used": 4 * 100 + 200,
        "tokens_saved": 4 * CATALOGUE_TOKENS - 600,
        "usd_saved": 4 * (CATALOGUE_TOKENS - 100) * 3e-6 - 0.002,
    }
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
    assert summary["escalation_reasons"] == {"destructive": 1, "low_confidence": 1}
    assert summary["top_tools"][0] == {"tool": "a", "picked": 2, "called": 1}
    assert summary["latency_ms"]["call"] == {"p50": 7, "p95": 9, "p99": 9}
    assert "7,400" in run("metrics").stdout
    last_step = summarize(Config(), timeline=True)["timeline"][-1]
    assert last_step["routes"] == {"local": 1, "destructive": 1, "low_confidence": 1}


def test_requests_are_stored_only_after_opting_in(home):
    text = record_a_session(Config())
    assert "private" not in text
    assert all(b"private" not in path.read_bytes() for path in home.iterdir())

    config = Config(metrics={"store_requests": True})
    record_a_session(config)
    assert set(store.learned_pairs(config)) == {("private search", "a"), ("private escalated", "b")}
    assert store.learned_pairs(Config()) == []


def test_prometheus_text_parses_even_with_storage_off(home):
    text = record_a_session(Config(metrics={"enabled": False}), server='a"\n\\b')
    samples = {
        (sample.name.removeprefix("needleroute_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["requests_total", "route", "escalated"] == 1
    assert samples["latency_seconds_bucket", "route", "0.005"] == 0
    assert samples["latency_seconds_bucket", "route", "+Inf"] == 3
    assert samples["tokens_total", "baseline"] == 4 * CATALOGUE_TOKENS
    assert samples["tools", 'a"\n\\b'] == 2
    assert not any(home.iterdir())


def test_old_records_leave_the_window_and_then_the_store():
    config = Config(metrics={"retention_days": 7})
    with closing(store.open_database(store.database_path(config))) as database:
        store.append(
            database, [store.Event(time.time() - d * 86400, "call", "ok", 1) for d in (2, 8)]
        )
    assert [summarize(config, period)["calls"] for period in ("24h", "3d", "2w")] == [0, 1, 2]
    record_a_session(config)
    assert summarize(config, "2w")["calls"] == 1 + 2


def test_a_store_that_cannot_be_written_costs_only_the_records(home, caplog):
    (home / "file").touch()
    text = record_a_session(Config(metrics={"db_path": str(home / "file" / "m.sqlite")}))
    assert 'kind="search",outcome="ok"} 1' in text
    assert caplog.text.count("metrics are not being stored") == 1


def test_several_processes_share_the_store_and_one_may_be_killed():
    def calls():
        return {row["tool"]: row["called"] for row in summarize(Config())["top_tools"]}

    killed, *others = (
        subprocess.Popen([sys.executable, "-c", WRITER, name, count])
        for name, count in (("killed", "1000000"), ("x", "300"), ("y", "300"))
    )
    try:
        assert [process.wait(120) for process in others] == [0, 0]
        while not (before := calls().get("killed")):
            assert killed.poll() is None
            time.sleep(0.05)
    finally:
        killed.kill()
        killed.wait()
    assert (calls()["x"], calls()["y"]) == (300, 300)
    assert calls()["killed"] >= before


def test_periods():
    assert list(map(period_seconds, ["90s", "30 min", "1.5H", " 7 days"])) == [
        90,
        1800,
        5400,
        604800,
    ]
    for ambiguous in ("24", "1mo", "-1h", "0h"):
        with pytest.raises(PeriodError, match="such as 30m"):
            period_seconds(ambiguous)
