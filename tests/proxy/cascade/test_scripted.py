import json

from click.testing import CliRunner

from needleroute.cli import main


def invoke(*words):
    result = CliRunner().invoke(main, ["cascade", *words], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_the_demo_shows_each_mechanism_and_leaves_no_state(home):
    report = json.loads(invoke("demo", "--json"))
    assert report["completed"] == report["receipts_verified"] == len(report["steps"]) == 20
    faults = dict.fromkeys(["invalid_json", "rate_limited", "low_confidence", "truncated"], 1)
    assert report["faults"] == report["recovered"] == faults
    assert (report["cache_hits"], len(report["final_tiers"])) == (3, 3)
    assert invoke("demo").startswith("Scripted")
    assert not list(home.iterdir())


def test_the_benchmark_recovers_and_serves_only_true_repeats():
    report = json.loads(invoke("benchmark", "--json"))
    assert report["completed"] == report["receipts_verified"] == 500
    assert set(report["faults"]) == {"rate_limited", "invalid_json"}
    assert 90 <= report["cache_hits"] <= 100
    assert report["wrong_cache_hits"] == 0
    assert invoke("benchmark", "--requests", "10").startswith("Scripted")
