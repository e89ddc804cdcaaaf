"""`finetune` on ToolE: what the taught tools gain, what the others lose, and how long it takes."""

import json
import random
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace

import pytest

from bench.harness import DATA, report, rows_of
from needleroute import Config
from needleroute.routing.backend import load_backend
from needleroute_runtime.datasets import load_dataset, load_datasets
from needleroute_runtime.evaluation import accuracy, judge

EXAMPLES_PER_TOOL = 20


def write_examples(path, every):
    """Teach one tool in `every`, with requests that dev does not have. Return the tools' ids."""
    scored = {row["query"] for row in rows_of("dev/toole/queries.jsonl")}
    by_tool = defaultdict(list)
    for row in rows_of("train/toole/queries.jsonl"):
        if row["gold"] and row["query"] not in scored:
            by_tool[row["gold"][0]].append(json.dumps(row))
    taught = sorted(by_tool)[::every]
    for tool in taught:
        random.Random(0).shuffle(by_tool[tool])
    path.write_text("\n".join(row for tool in taught for row in by_tool[tool][:EXAMPLES_PER_TOOL]))
    return set(taught)


@pytest.mark.parametrize("every", [1, 2], ids=["all tools", "half of the tools"])
def test_finetune(benchmark, tmp_path, every):
    taught = write_examples(tmp_path / "examples.jsonl", every)
    toole = load_dataset(DATA / "dev" / "toole")
    parts = [each for each in load_datasets(DATA / "dev") if each.name != "toole"]
    for name, wanted in (("toole, taught", True), ("toole, not taught", False)):
        examples = [e for e in toole.examples if e.gold and (e.gold[0] in taught) == wanted]
        parts += [replace(toole, name=name, examples=examples)] if examples else []

    def top1():
        model, _ = load_backend(Config().toolgate.embedding_model, reference=False)
        return [100 * accuracy(list(map(judge(model, d), d.examples)))["top1"] for d in parts]

    def finetune():
        start = time.perf_counter()
        files = [
            "--tools",
            DATA / "dev/toole/tools.jsonl",
            "--examples",
            tmp_path / "examples.jsonl",
        ]
        subprocess.run([sys.executable, "-m", "needleroute", "finetune", *files], check=True)
        return time.perf_counter() - start

    before, seconds, after = top1(), benchmark.pedantic(finetune, rounds=1), top1()
    rows = {d.name: {"before": b, "after": a} for d, b, a in zip(parts, before, after, strict=True)}
    report(benchmark, rows | {"finetune": {"s": seconds}})
