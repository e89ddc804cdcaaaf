import json
import random

import numpy as np
import pytest
from click.testing import CliRunner

from needleroute.cascade.classifier import OWN_HEAD, Classifier
from needleroute.cascade.complexity import assess
from needleroute.cascade.request import AgentStepRequest
from needleroute.cli import main
from needleroute.routing.router import Router
from needleroute_export.complexity import apgr
from needleroute_runtime.complexity import FILE_NAME, SHIPPED
from needleroute_runtime.errors import ModelUnavailableError

CHECK = json.loads((SHIPPED / "steps.json").read_bytes())["check"]
QUESTION = AgentStepRequest("Which of these groups of order 8 is not abelian?")


@pytest.fixture(scope="module")
def embed():
    with Router() as router:
        yield router.embed


def test_the_shipped_head_was_fitted_on_the_shipped_encoder(embed, home):
    features = Classifier(embed, home).classify(QUESTION).features
    assert "learned_score" in features, "refit it: see models/needleroute_models/complexity"


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("tier", CHECK)
def test_agent_steps_land_in_sensible_tiers(embed, home, tier, learned):
    classifier = Classifier(embed if learned else None, home)
    missed = [p for p in CHECK[tier] if classifier.classify(AgentStepRequest(p)).tier != tier]
    assert len(missed) <= 1, missed


def nest(depth):
    return {"properties": {"a": nest(depth - 1)}} if depth else {"type": "string"}


@pytest.mark.parametrize(
    ("feature", "fields"),
    [
        ("reasoning_marker_score", {"prompt": "Look at this, then explain it."}),
        ("code_density_score", {"prompt": "def f(x):\n    y = g()\n    return y"}),
        ("tool_complexity_score", {"tools": [{"name": "t"}]}),
        ("tool_complexity_score", {"schema": nest(4)}),
        ("token_volume_score", {"system_prompt": "word " * 5000}),
    ],
)
def test_each_feature_raises_the_score(feature, fields):
    plain = assess(AgentStepRequest("Look at this."))
    harder = assess(AgentStepRequest(**{"prompt": "Look at this.", **fields}))
    assert harder.features[feature] > plain.features[feature] + 0.3
    assert plain.score < harder.score <= 1


def test_a_tight_sla_starts_a_tier_lower():
    assert assess(AgentStepRequest("Prove it.", latency_sla_ms=250)).tier == "balanced"


def test_any_text_gets_a_score(embed, home):
    for text in ("x", "?", "证明" * 10**5, "1 " * 10**5, "\0", "lone \ud800"):
        assert 0 <= Classifier(embed, home).classify(AgentStepRequest(text)).score <= 1


def absent(_):
    raise ModelUnavailableError("no model")


@pytest.mark.parametrize("other", [absent, lambda _: np.full(384, 384**-0.5), lambda _: np.ones(1)])
def test_another_encoder_gets_the_hand_made_features_alone(other, home, caplog):
    assert Classifier(other, home).classify(QUESTION) == assess(QUESTION)
    assert "head is not used" in caplog.text


def test_nothing_is_embedded_when_it_cannot_change_the_tier(home):
    classifier = Classifier(pytest.fail, home)
    classifier.classify(QUESTION, among={1, 2})
    classifier.classify(QUESTION, among={0})
    classifier.classify(AgentStepRequest("Explain it."), among={0, 1, 2})


def test_apgr():
    gains = np.array([1.0, 1, 0, 0])
    assert [apgr(scores, gains) for scores in (gains, -gains, np.ones(4))] == [0.75, 0.25, 0.5]


def test_a_head_fitted_on_the_users_data_takes_over(embed, home, tmp_path):
    chance = random.Random(0)
    with (tmp_path / "own.jsonl").open("w") as data:
        for topic in ("tulips", "tax law") * 100:
            prompt = f"Question {chance.randrange(10**4)} on {topic}"
            row = {"prompt": prompt, "weak_correct": topic != "tulips", "strong_correct": True}
            print(json.dumps(row), file=data)
    result = CliRunner().invoke(main, ["cascade", "train", str(tmp_path), "--json"])
    report = json.loads(result.stdout)["own"]
    assert report["cross_validated"]["apgr"] > 0.7 > report["length_alone"]["apgr"]
    request = AgentStepRequest("Question 5 on tulips")
    assert Classifier(embed, home).classify(request).tier == "balanced"

    (home / OWN_HEAD / FILE_NAME).write_bytes(b"PK\x03\x04 cut off")
    assert Classifier(embed, home).classify(request).tier == "fast_local"
