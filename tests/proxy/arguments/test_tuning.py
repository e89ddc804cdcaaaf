from random import Random

import pytest

from needleroute.arguments.locations import locate
from needleroute.arguments.tuning import finetune_writer
from needleroute.arguments.writer import CallWriter
from needleroute.config import Config
from needleroute_runtime.datasets import Dataset, Example
from tests.support.needle import GOLDEN, tool


def tune(dataset, model_path=None, steps=None):
    config = Config(needle={"model_path": model_path})
    return finetune_writer(config, dataset, locate(model_path).next_version(), steps=steps, seed=0)


def jargon(count):
    """The second number is `a`, which nothing but the examples reveals."""
    random, mix = Random(0), tool("mix", "Mix.", ["a", "b"], a="integer", b="integer")
    pairs = [random.sample(range(10, 999), 2) for _ in range(count)]
    examples = [Example(f"mix {b} zib {a}", (mix.id,), (), {"a": [a], "b": [b]}) for a, b in pairs]
    return Dataset("jargon", [mix], examples)


def test_too_few_examples_tune_nothing(home):
    assert tune(jargon(50)) is None
    assert not (home / "models").exists()


def test_the_filler_learns_a_catalogue_and_is_then_used():
    dataset = jargon(250)
    report = tune(dataset, steps=30)
    assert report["before"]["filled"] * report["before"]["precision"] < 0.5
    assert report["after"]["filled"] > 0.6
    assert report["after"]["precision"] == 1
    writer = CallWriter(None, reference=False)
    assert writer.describe()["model"] == report["model"]
    calls = [writer.write(f"mix {b} zib 77", dataset.tools) for b in range(120, 130)]
    assert {call.arguments["a"] for call in calls if call} == {77}


def test_needle_learns_to_write_calls_and_gets_a_new_head(tmp_path):
    for name in ("model.safetensors", "config.json", "tokenizer.model"):  # These hold no head.
        (tmp_path / name).write_bytes((GOLDEN / name).read_bytes())
    lamp, clock = tool("lamp", "", ["on"], on="boolean"), tool("clock")
    examples = [
        Example(f"{words} {n}", (spec.id,), (), arguments)
        for n in range(90)
        for words, spec, arguments in [
            ("light", lamp, {"on": [True]}),
            ("dark", lamp, {"on": [False]}),
            ("time", clock, {}),
        ]
    ]
    report = tune(Dataset("home", [lamp, clock], examples), str(tmp_path), steps=300)
    assert report["before"]["filled"] == 0
    assert report["after"] == pytest.approx({"filled": 1, "precision": 1}, abs=0.2)
    writer = CallWriter(str(tmp_path), reference=False)
    assert writer.write("dark 12", [lamp]).arguments == {"on": False}
    on_lamp, on_clock = writer.scores("time 12", [lamp, clock])
    assert on_clock > on_lamp + 0.3
