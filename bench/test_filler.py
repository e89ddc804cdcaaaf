"""The shipped argument filler: accuracy beside plain rules, fine-tuning, ranking and speed."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from bench.harness import DATA, race, real_tools, report, rows_of
from bench.rule_filler import RuleFiller
from bench.test_needle import TRAINING_DATA
from needleroute import Router
from needleroute.arguments.loading import onnx_model
from needleroute.arguments.tuning import finetune_writer, tally
from needleroute.config import Config
from needleroute_export.needle.layers import ContrastiveHead
from needleroute_export.training.loop import Schedule, train
from needleroute_runtime.datasets import load_dataset, read_examples
from needleroute_runtime.filler.model import KIND, SHIPPED
from needleroute_runtime.marking import is_held_out, is_right, labelled_calls
from needleroute_runtime.schema import parameters
from needleroute_runtime.terms import spell_out

DEV_SETS = ("azure_mcp", "mcpproxy", "bfcl", "acebench", "toole")


def dataset(path):
    rows_of(f"{path}/tools.jsonl")
    return load_dataset(DATA / path)


def needing_arguments(data):
    calls = labelled_calls(data.tools, data.examples)
    return [call for call in calls if not is_right({}, call.acceptable)]


def percentages(result):
    shares = {name: 100 * share for name, share in result.shares().items()}
    return {"requests": result.requests, **shares}


@pytest.fixture(scope="module")
def filler():
    return onnx_model(KIND, SHIPPED)


def test_unseen_tools(benchmark, filler):
    sets = {name: needing_arguments(dataset(f"dev/{name}")) for name in ("bfcl", "acebench")}
    sets["both"] = sets["bfcl"] + sets["acebench"]

    def score():
        return {
            f"{label} on {name}": percentages(tally(model, calls))
            for label, model in {"filler": filler, "rules": RuleFiller()}.items()
            for name, calls in sets.items()
        }

    report(benchmark, benchmark.pedantic(score, rounds=1))


def test_finetune_on_one_catalogue(benchmark, filler, tmp_path):
    """SGD, split by request. Most of its requests lack a required value, and must get nothing."""
    sgd = dataset("train/sgd")
    is_test = {
        each.request: is_held_out(f"test {each.request.lower()}", 0.2) for each in sgd.examples
    }
    training = replace(sgd, examples=[each for each in sgd.examples if not is_test[each.request]])
    calls = [call for call in labelled_calls(sgd.tools, sgd.examples) if is_test[call.request]]
    lacking = [
        call
        for call in calls
        if any(
            p.required and p.name not in call.acceptable for p in parameters(call.tool.input_schema)
        )
    ]
    complete = [call for call in calls if call.acceptable and call not in lacking]
    run = Config(), training, tmp_path / "tuned"
    benchmark.pedantic(finetune_writer, run, {"steps": None, "seed": 0})
    models = {"rules": RuleFiller(), "shipped": filler, "tuned": onnx_model(KIND, run[2])}
    rows = {}
    for name, model in models.items():
        wanted, unwanted = tally(model, complete), tally(model, lacking)
        precision = 100 * wanted.right / max(wanted.filled + unwanted.filled, 1)
        rows[name] = {
            **percentages(wanted),
            "lacking": unwanted.requests,
            "filled wrongly": unwanted.filled,
            "precision with those": precision,
        }
    report(benchmark, rows)


def test_a_contrastive_head_as_a_ranking_signal(benchmark, filler):
    """Train Needle's head on the filler's word states, and add its cosine to the ranker's logit."""

    def pooled(text):
        return filler.states.of_words(text.split()[:60])[0]

    def about(tool):
        return pooled(f"{spell_out(tool.name)} {tool.description}")

    tools = {
        t.id: t for name in ("mcp_catalog", "seal_tools") for t in dataset(f"train/{name}").tools
    }
    written = [each for each in read_examples(TRAINING_DATA / "requests.jsonl") if each.gold]
    pairs = np.array([[pooled(each.request), about(tools[each.gold[0]])] for each in written])

    def loss(head, batch):
        scores = 20 * head(20 * batch[:, 0]) @ head(20 * batch[:, 1]).T
        return optax.softmax_cross_entropy_with_integer_labels(scores, jnp.arange(256)).mean()

    def batch(random):
        return pairs[random.choice(len(pairs), 256, replace=False)]

    arguments = ContrastiveHead(pairs.shape[2], 128, nnx.Rngs(0)), loss, batch, Schedule(1500, 3e-3)
    head = benchmark.pedantic(train, arguments)
    embed = jax.jit(lambda states: head(20 * states))
    rows = {f"top-1 with weight {weight}": {} for weight in (0, 1, 2, 4, 8)}
    for name in DEV_SETS:
        hits = {row: [] for row in rows}
        with Router(rows_of(f"dev/{name}/tools.jsonl")) as router:
            ids, vectors = {}, {}
            for tool in (data := dataset(f"dev/{name}")).tools:
                ids[tool.server, tool.name] = tool.id
                vectors[tool.id] = np.asarray(embed(about(tool)))
            for example in filter(lambda each: each.gold, data.examples):
                found = router.search(example.request).hits
                found_ids = [ids[hit.tool.server, hit.tool.name] for hit in found]
                cosines = [vectors[each] for each in found_ids] @ np.asarray(
                    embed(pooled(example.request))
                )
                logits = np.log([hit.score + 1e-12 for hit in found])
                for row in rows:
                    best = (logits + int(row.split()[-1]) * cosines).argmax()
                    hits[row].append(found_ids[best] in example.gold)
        for row in rows:
            rows[row][name] = 100 * np.mean(hits[row])
    report(
        benchmark, {row: {**top1, "mean": np.mean([*top1.values()])} for row, top1 in rows.items()}
    )


def test_route(benchmark):
    """The whole local `route` on 10,000 tools, deciding every request so that the filler runs."""
    requests = [
        row["query"]
        for name in ("bfcl", "acebench")
        for row in rows_of(f"dev/{name}/queries.jsonl")
    ]
    own = rows_of("dev/bfcl/tools.jsonl") + rows_of("dev/acebench/tools.jsonl")
    config = Config(needle={"confidence_threshold": 0})
    with Router(real_tools(10_000 - len(own)) + own, config=config) as router:
        router.wait()
        contenders = {"route with the filler": router.route, "search alone": router.search}
        race(benchmark, contenders, list(dict.fromkeys(requests)), block=100)
