"""Times several contenders in one interleaved run and reports their percentiles."""

import json
import os
import random
import time
from pathlib import Path

import numpy as np
import pytest

BLOCK = 20
DATA = Path(os.environ.get("NEEDLEROUTE_DATA", Path(__file__).parents[1] / "data"))
TABLES = []


def race(benchmark, contenders, inputs, *, warmup=10, block=BLOCK):
    """Call each of `contenders` (name -> function) once on each input, in shuffled blocks.

    The first `warmup` inputs are not timed. Give distinct inputs, so that no cache can help.
    Returns {name: {"p50", "p95", "p99"}} in milliseconds, which is also stored and printed.
    """
    inputs = list(inputs)
    seconds = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for function in contenders.values():
        for each in inputs[:warmup]:
            function(each)

    def run():
        for start in range(warmup, len(inputs), block):
            for name in shuffler.sample(list(contenders), len(contenders)):
                for each in inputs[start : start + block]:
                    began = time.perf_counter()
                    contenders[name](each)
                    seconds[name].append(time.perf_counter() - began)

    benchmark.pedantic(run, rounds=1)
    return report(benchmark, {name: percentiles(times) for name, times in seconds.items()})


def percentiles(seconds):
    values = (1000 * np.percentile(seconds, [50, 95, 99])).tolist()
    return dict(zip(("p50", "p95", "p99"), values, strict=True))


def report(benchmark, rows):
    """Store {row: {column: number}} with the benchmark, and print it after the run."""
    benchmark.extra_info.update(rows)
    TABLES.append((benchmark.name, rows))
    return rows


def rows_of(path):
    """Read a JSONL file under the public data folder, or skip if it is absent."""
    if not (DATA / path).exists():
        pytest.skip(f"{path} is not under {DATA}; set NEEDLEROUTE_DATA")
    return [json.loads(line) for line in (DATA / path).read_bytes().splitlines()]


def real_tools(count):
    """Return real MCP tools with `server` keys, the same every time.

    Past the 13,900 that exist, each further one joins two real descriptions, so no two are alike.
    """
    rows = rows_of("train/mcp_catalog/tools.jsonl")
    tools = []
    for number in range(count):
        copy, place = divmod(number, len(rows))
        row = rows[place]
        extra = f" {rows[(place + 997 * copy) % len(rows)]['description'][:80]}" if copy else ""
        tools.append(
            {
                "server": f"{row['server']}{copy or ''}",
                "name": row["name"],
                "description": row["description"] + extra,
                "inputSchema": row["inputSchema"] | {"type": "object"},
            }
        )
    return list({(tool["server"], tool["name"]): tool for tool in tools}.values())


def real_requests(count, words=None):
    """Return distinct requests that training never saw, cut or joined to `words` if given."""
    sets = ("azure_mcp", "mcpproxy", "bfcl", "acebench", "toole")
    texts = sorted({row["query"] for name in sets for row in rows_of(f"dev/{name}/queries.jsonl")})
    random.Random(0).shuffle(texts)
    if words is not None:
        stream = " ".join(texts).split()
        starts = range(0, len(stream) - words, 7)
        texts = list(dict.fromkeys(" ".join(stream[n : n + words]) for n in starts[: 2 * count]))
    return texts[:count]
