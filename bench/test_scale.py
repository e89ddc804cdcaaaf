"""Search over stdio on 100,000 tools beside 10,000: latency, memory and what the graph misses."""

import json
import time

import numpy as np
import psutil

from bench.harness import race, real_requests, report
from bench.test_proxy import (  # noqa: F401
    SERVERS,
    Rig,
    megabytes,
    rig,
    search,
    serve_catalogue,
    until_indexed,
)
from needleroute import Router
from tests.support.proxies import Proxies, proxies  # noqa: F401


def start_warm(rig, folder, count):  # noqa: F811
    """Index, start a proxy and let it finish its graph. Return its client and its figures."""
    serve_catalogue(rig, folder, count)
    began = time.perf_counter()
    assert rig.proxies.spawn(rig.proxies.command("index"), stdout=None).wait() == 0
    indexed = time.perf_counter()
    pid, (client,) = rig.run(rig.start(rig.commands("stdio")["needleroute"], "stdio"))
    rig.run(until_indexed(client))
    figures = {"cold index s": indexed - began, "warm start s": time.perf_counter() - indexed}
    process = psutil.Process(pid)
    while process.cpu_percent(1) > 10:
        pass
    figures["idle after s"] = time.perf_counter() - indexed
    return client, figures | {"MB": megabytes(process)}


def test_a_hundred_thousand_tools(benchmark, rig, tmp_path, monkeypatch):  # noqa: F811
    requests, folder = real_requests(1010), tmp_path / "small"
    folder.mkdir()
    with Proxies(folder) as others:
        small_rig = Rig(others, rig.runner)
        small, small_figures = start_warm(small_rig, folder, 10_000)
        large, large_figures = start_warm(rig, tmp_path, 100_000)
        contenders = {
            "10,000 tools": lambda query: rig.complete(search(small, query)),
            "100,000 tools": lambda query: rig.complete(search(large, query)),
        }
        race(benchmark, contenders, requests, block=100)
        small_rig.stop_all()

    monkeypatch.setenv("NEEDLEROUTE_HOME", str(rig.proxies.home))
    monkeypatch.setattr("needleroute_runtime.vectors.GRAPH_ABOVE", np.inf)
    tools = json.loads((tmp_path / "tools.json").read_text())
    with Router(tool | {"server": f"s{n % SERVERS}"} for n, tool in enumerate(tools)) as scan:
        exact = [scan.search(query).hits[0].tool.name for query in requests]
    found = [rig.complete(search(large, query))["tools"][0]["name"] for query in requests]
    large_figures["same first tool as a scan %"] = 100 * np.mean(np.equal(exact, found))
    report(benchmark, {"10,000 indexed": small_figures, "100,000 indexed": large_figures})
