"""Indexing through the library: cold beside fastembed, warm, and after one change."""

import time

from bench.harness import real_tools, report
from bench.test_search import fastembed, xenova  # noqa: F401
from needleroute import Router
from needleroute.policy.plain import tools_from_dicts
from needleroute_runtime.views import views

BATCH = 250
ROUNDS = 4


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def test_cold_indexing(benchmark, fastembed):  # noqa: F811
    """We embed three texts for each tool. fastembed gets only the name and description."""
    router = Router()
    router.wait()
    tools = tools_from_dicts(real_tools(13_900)[::13][: BATCH * ROUNDS], router.config)
    spent = {"needleroute, three texts": 0.0, "fastembed, one text": 0.0, "fastembed, three": 0.0}

    def ours(batch):
        router.set_tools("batch", batch)
        router.wait()

    def theirs(texts):
        list(fastembed.embed(texts))

    def run():
        for start in range(0, len(tools), BATCH):
            batch = tools[start : start + BATCH]
            texts = [views(tool) for tool in batch]
            spent["needleroute, three texts"] += seconds(ours, batch)
            spent["fastembed, one text"] += seconds(theirs, [each.summary for each in texts])
            spent["fastembed, three"] += sum(
                seconds(theirs, view) for view in zip(*texts, strict=True)
            )

    benchmark.pedantic(run, rounds=1)
    report(benchmark, {name: {"tools/s": len(tools) / total} for name, total in spent.items()})


def test_ten_thousand_tools(benchmark):
    tools = real_tools(10_000)
    rows = {}

    def run():
        for name in ("cold", "warm"):
            rows[name] = {"s": seconds(lambda: Router(tools).wait())}
        router = Router(tools)
        router.wait()
        added = tools_from_dicts([{"server": "new", "name": "brew_tea"}], router.config)
        rows["one new tool"] = {
            "s": seconds(lambda: (router.set_tools("new", added), router.wait()))
        }

    benchmark.pedantic(run, rounds=1)
    report(benchmark, rows)
