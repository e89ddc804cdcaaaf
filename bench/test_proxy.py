"""Forwarded calls, searches, start-up and idling through `serve`, beside other proxies."""

import asyncio
import json
import socket
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import psutil
import pytest
import uvloop

from bench.harness import percentiles, race, real_requests, real_tools, report
from bench.load import HttpLoad, StdioLoad
from bench.test_search import fastembed, fastembed_search, xenova  # noqa: F401
from tests.support.proxies import proxies, puppet  # noqa: F401
from tests.support.wire_client import ERAS

PEERS = [sys.executable, str(Path(__file__).with_name("proxy_peers.py"))]
COMPRESSOR = str(Path(sys.executable).with_name("mcp-compressor"))
SERVERS = 20
ECHO = {"name": "echo", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
UPSTREAM = puppet("up", eras=ERAS, tools=[ECHO], only_given_tools=True)
WRAPPERS = {
    "needleroute": lambda arguments: (
        "call_read_tool",
        {"tool": "up__echo", "arguments": arguments},
    ),
    "mcp-compressor": lambda arguments: (
        "up_invoke_tool",
        {"tool_name": "echo", "tool_input": arguments},
    ),
}


class Rig:
    """Starts proxies and their clients on one event loop, and runs that loop for each timing."""

    def __init__(self, proxies, runner):  # noqa: F811
        self.proxies = proxies
        self.runner = runner
        self.run = runner.run
        self.complete = runner.get_loop().run_until_complete
        self.clients = []

    def commands(self, transport):
        """How to start each contender, given a port, which is 0 for stdio."""

        def peer(name):
            return lambda port: [*PEERS, name, str(port), *UPSTREAM["command"]]

        def ours(port):
            return self.proxies.command("serve", *(["--http", str(port)] if port else []))

        commands = {"needleroute": ours, "fastmcp": peer("fastmcp"), "bare relay": peer("relay")}
        if transport == "stdio":
            commands["mcp-compressor"] = lambda _: [
                COMPRESSOR,
                "-n",
                "up",
                "--",
                *UPSTREAM["command"],
            ]
            commands["no proxy"] = lambda _: UPSTREAM["command"]
        return commands

    async def start(self, command, transport, count=1, modern=True):
        """Return the process id and `count` clients, which over stdio share the one pipe."""
        if transport == "stdio":
            client = await StdioLoad.start(command(0), self.proxies.env, modern)
            self.clients.append(client)
            return client.process.pid, [client] * count
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        process, clients = self.proxies.spawn(command(port), stdout=None), []
        while len(clients) < count:
            try:
                clients.append(await HttpLoad.start(port, modern))
            except ConnectionRefusedError:
                assert process.poll() is None, self.proxies.log
                await asyncio.sleep(0.005)
        self.clients += clients
        return process.pid, clients

    def stop_all(self):
        while self.clients:
            self.run(self.clients.pop().close())
        while self.proxies.processes:
            self.proxies.stop(self.proxies.processes.pop())


@pytest.fixture
def rig(proxies):  # noqa: F811
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        rig = Rig(proxies.configure(UPSTREAM), runner)
        yield rig
        rig.stop_all()


async def echo(name, client, text):
    wrap = WRAPPERS.get(name, lambda arguments: ("echo", arguments))
    result = await client.call(*wrap({"text": text}))
    assert not result.get("isError"), result


async def search(client, query):
    return (await client.call("search_tools", {"query": query})).get("structuredContent")


async def until_indexed(client):
    while (await search(client, "a first request"))["pending"]:
        await asyncio.sleep(0.1)


def race_clients(benchmark, rig, contenders, inputs, block):
    """Each contender is a coroutine function and its clients, which all run it at once."""
    seconds = defaultdict(list)

    async def timed(name, function, client, values):
        for value in values:
            began = time.perf_counter()
            await function(client, value)
            seconds[name].append(time.perf_counter() - began)

    async def one_round(name, values):
        function, clients = contenders[name]
        shares = (values[start :: len(clients)] for start in range(len(clients)))
        await asyncio.gather(*map(partial(timed, name, function), clients, shares))

    def run():
        for start in range(0, len(inputs), block):
            for name in contenders:
                rig.run(one_round(name, inputs[start : start + block]))
            if not start:
                seconds.clear()  # The first round warms up.

    benchmark.pedantic(run, rounds=1)
    return report(benchmark, {name: percentiles(times) for name, times in seconds.items()})


@pytest.mark.parametrize(("clients", "size"), [(1, 20), (1, 100_000), (50, 20)])
@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_forwarded_call(benchmark, rig, transport, era, clients, size):
    contenders = {}
    for name, command in rig.commands(transport).items():
        _, started = rig.run(rig.start(command, transport, clients, modern=era == "modern"))
        contenders[name] = partial(echo, name), started
    rig.run(until_indexed(contenders["needleroute"][1][0]))
    texts = [str(number).ljust(size, "x") for number in range(1000 if clients == 1 else 3000)]
    race_clients(benchmark, rig, contenders, texts, block=20 if clients == 1 else 500)


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_start_to_first_answer(benchmark, rig, transport):
    """From spawning the proxy to the result of a forwarded call."""
    seconds = defaultdict(list)

    async def first_answer(name, command):
        began = time.perf_counter()
        _, (client,) = await rig.start(command, transport)
        await echo(name, client, "hello")
        seconds[name].append(time.perf_counter() - began)

    def run():
        for _ in range(10):
            for name, command in rig.commands(transport).items():
                rig.run(first_answer(name, command))
                rig.stop_all()

    benchmark.pedantic(run, rounds=1)
    report(benchmark, {name: percentiles(times) for name, times in seconds.items()})


def serve_catalogue(rig, folder, count):
    """Put real tools behind twenty servers, and return the file that holds them all."""
    tools = [{**tool, "name": f"{tool['server']}_{tool['name']}"} for tool in real_tools(count)]
    servers = []
    for number in range(min(count, SERVERS)):
        path = folder / f"tools{number}.json"
        path.write_text(json.dumps(tools[number::SERVERS]))
        options = {"tools_file": str(path), "only_given_tools": True, "page_size": 500}
        servers.append(puppet(f"s{number}", eras=ERAS, **options))
    rig.proxies.configure(*servers)
    (folder / "tools.json").write_text(json.dumps(tools))
    return folder / "tools.json"


@pytest.mark.parametrize("count", [10, 267, 10_000])
def test_search_over_stdio(benchmark, rig, fastembed, tmp_path, count):  # noqa: F811
    tools_file = serve_catalogue(rig, tmp_path, count)
    _, (ours,) = rig.run(rig.start(rig.commands("stdio")["needleroute"], "stdio"))
    _, (theirs,) = rig.run(rig.start(lambda _: [*PEERS, "bm25", "0", str(tools_file)], "stdio"))
    rig.run(until_indexed(ours))
    contenders = {
        "needleroute search_tools": lambda query: rig.complete(search(ours, query)),
        "needleroute route": lambda query: rig.complete(ours.call("route", {"request": query})),
        "fastmcp BM25": lambda query: rig.complete(search(theirs, query)),
        "fastembed in process": fastembed_search(fastembed, count),
    }
    race(benchmark, contenders, real_requests(310), block=50)


@pytest.mark.parametrize("clients", [1, 50])
def test_search_over_http(benchmark, rig, tmp_path, clients):
    serve_catalogue(rig, tmp_path, 1000)
    _, ours = rig.run(rig.start(rig.commands("http")["needleroute"], "http", clients))
    rig.run(until_indexed(ours[0]))
    race_clients(benchmark, rig, {"needleroute": (search, ours)}, real_requests(1500), block=250)


def test_forwarded_call_while_indexing(benchmark, rig, tmp_path):
    """A call every 5 ms, from start-up until 10,000 new tools are indexed."""
    serve_catalogue(rig, tmp_path, 10_000)
    servers = json.loads(rig.proxies.config_path.read_text())["upstream_servers"]
    rig.proxies.configure({**UPSTREAM, "lazy": False}, *servers)
    seconds, clients = defaultdict(list), {}

    async def run():
        for name in ("bare relay", "needleroute"):
            _, (clients[name],) = await rig.start(rig.commands("stdio")[name], "stdio")
            await echo(name, clients[name], "waits for the server")
        indexing = asyncio.create_task(until_indexed(clients["needleroute"]))
        while not indexing.done():
            for name, client in clients.items():
                began = time.perf_counter()
                await echo(name, client, str(began))
                seconds[name].append(time.perf_counter() - began)
                await asyncio.sleep(0.005)

    benchmark.pedantic(lambda: rig.run(run()), rounds=1)
    rows = {name: {**percentiles(t), "max": 1000 * max(t)} for name, t in seconds.items()}
    report(benchmark, rows)


def megabytes(proxy):
    return sum(process.memory_info().rss for process in (proxy, *proxy.children())) / 1e6


def test_warm_start_memory_and_idling(benchmark, rig, tmp_path):
    """With 10,000 tools that were indexed before. Memory is the proxy's and its guardian's."""
    serve_catalogue(rig, tmp_path, 10_000)
    assert rig.proxies.spawn(rig.proxies.command("index"), stdout=None).wait() == 0
    rows = {}

    async def measure(transport):
        began = time.perf_counter()
        pid, (client,) = await rig.start(rig.commands(transport)["needleroute"], transport)
        await until_indexed(client)
        seconds = time.perf_counter() - began
        for query in real_requests(200):
            await search(client, query)
        proxy = psutil.Process(pid)
        searching = megabytes(proxy)
        for query in real_requests(200):
            await client.call("route", {"request": query})
        await asyncio.sleep(2)
        before = sum(proxy.cpu_times()[:2])
        await asyncio.sleep(20)
        rows[transport] = {
            "first full search s": seconds,
            "MB": searching,
            "MB with the filler": megabytes(proxy),
            "idle CPU %": (sum(proxy.cpu_times()[:2]) - before) / 20 * 100,
        }

    def run():
        for transport in ("stdio", "http"):
            rig.run(measure(transport))
            rig.stop_all()

    benchmark.pedantic(run, rounds=1)
    report(benchmark, rows)
