import json

import pytest
from click.testing import CliRunner

from needleroute import Config, Router
from needleroute.cascade.scripted.replies import Reply
from needleroute.cli import main
from needleroute.finetune.ranker import split
from needleroute.finetune.sources import gather
from needleroute_runtime.datasets import SAMPLE, Example
from tests.support.cascade import provider  # noqa: F401
from tests.support.ranker import sample, sample_dicts

TOOLS = SAMPLE / "tools.jsonl"
# A team's own slang, which no general model could know.
SLANG = {"walrus": "git_commit", "tulip": "send_email", "comet": "list_pods", "violin": "run_query"}
PHRASES = [f"{verb} the {{}} {when}" for verb in ("do", "try", "start", "kick off", "go for")
           for when in ("now", "please", "again")]  # fmt: skip


def finetune(*arguments):
    return CliRunner().invoke(main, ["finetune", "--json", *map(str, arguments)])


def tuned(examples, steps):
    result = finetune("--tools", TOOLS, "--examples", examples, "--steps", steps)
    return json.loads(result.stdout)["ranker"]


def write_examples(path, pairs):
    path.write_text("request,tool\n" + "".join(f"{request},{tool}\n" for request, tool in pairs))
    return path


def search(request):
    with Router(sample_dicts()) as router:
        return router.search(request, 1)


def first_tool(request):
    return search(request).hits[0].tool.name


def test_a_better_model_is_switched_to_and_can_be_rolled_back(tmp_path):
    pairs = [(phrase.format(word), tool) for word, tool in SLANG.items() for phrase in PHRASES]
    examples = write_examples(tmp_path / "examples.csv", pairs)
    untaught = search("take a screenshot")
    report = tuned(examples, steps=100)
    assert search("take a screenshot").confidence == pytest.approx(untaught.confidence, abs=0.01)
    assert report["switched"]
    assert report["before"]["top1"] < 0.3 < 0.8 < report["after"]["top1"]
    assert first_tool("time for the walrus") == "git_commit"

    assert finetune("--rollback").exit_code == 0
    assert first_tool("time for the walrus") != "git_commit"
    assert "no fine-tuned version" in finetune("--rollback").stderr


def test_a_model_that_is_no_better_is_not_switched_to(tmp_path, home):
    pairs = [(tool.name, tool.id) for tool in sample().tools]
    examples = write_examples(tmp_path / "examples.csv", pairs)
    report = tuned(examples, steps=1)
    assert (report["before"]["top1"], report["switched"], report["model"]) == (1, False, None)
    assert not list(home.rglob("*.onnx"))


def test_too_few_examples_are_refused_before_any_work():
    result = finetune("--tools", TOOLS)
    assert (result.exit_code, "at least 40" in result.stderr) == (2, True)


def test_no_request_is_both_trained_and_scored_on():
    examples = [Example(f"request {n}", (f"tool {n % 10}",)) for n in range(200)]
    repeats = [Example(each.request.upper(), each.gold) for each in examples]
    parts = split(examples + repeats, seed=0)
    assert [len(part) for part in parts] == [160, 20, 20]
    assert len({each.request.lower() for part in parts for each in part}) == 200
    assert len({each.gold for each in parts[0]}) == 10


def test_written_requests_stop_at_the_budget_and_are_kept(provider, home):  # noqa: F811
    provider.default = lambda _: Reply(text='{"requests": ["one", "two", "3"]}', tokens=(500, 100))
    endpoint = provider.endpoint("writer", price={"input": 1, "output": 1})
    config = Config(cascade={"endpoints": [endpoint], "budgets": {"workflow_tokens": 4000}})
    examples = gather(config, TOOLS, [], generate=2).examples
    assert 0 < len(provider.requests) <= 4000 // 600
    assert len(examples) == 2 * len(provider.requests)
    [kept] = (home / "examples").iterdir()
    assert gather(Config(), TOOLS, [kept], None).examples == examples
