import json

from click.testing import CliRunner

from needleroute.cli import main


def write_set(folder, tools, queries):
    folder.mkdir()
    for name, rows in (("tools", tools), ("queries", queries)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


TOOLS = [
    {"id": "a", "name": "send_email", "description": "Send an email."},
    {"id": "b", "name": "get_weather", "description": "Get the weather in a city."},
]


def test_the_bundled_sample_is_scored_beside_both_baselines():
    output = CliRunner().invoke(main, ["benchmark"]).stdout
    for expected in ("model-labelled", "needleroute", "bm25", "minilm_cosine", "false matches"):
        assert expected in output


def test_figures_come_from_the_given_labels(tmp_path):
    request = "get the weather in Oslo"
    write_set(tmp_path / "right", TOOLS, [{"query": request, "gold": ["b"]}])
    misfit = {"query": request, "gold": [], "candidates": ["a"]}
    write_set(tmp_path / "wrong", TOOLS, [{"query": request, "gold": ["a"]}, misfit])
    result = CliRunner().invoke(main, ["benchmark", "--data", str(tmp_path), "--json"])
    report = json.loads(result.stdout)
    assert {(each["top1"], each["mrr"]) for each in report["mean"].values()} == {(0.5, 0.75)}
    assert report["pooled"]["false_matches"] == 0


def test_a_broken_set_is_named_with_its_line(tmp_path):
    write_set(tmp_path / "set", TOOLS, [{"query": "x", "gold": ["a"]}, {"gold": ["a"]}])
    result = CliRunner().invoke(main, ["benchmark", "--data", str(tmp_path)])
    assert result.exit_code == 1
    assert "queries.jsonl, line 2: the key 'query' is missing" in result.stderr
