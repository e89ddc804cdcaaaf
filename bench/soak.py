"""Many clients call through `serve --http` while its servers are killed at random.

python -m bench.soak [CALLS [CLIENTS]]
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from bench.load import HttpLoad
from tests.support.proxies import Proxies, eventually, is_running, puppet
from tests.support.wire_client import ERAS

SERVERS = {f"{era}{number}": era for era in ERAS for number in (1, 2)}
MAX_SECONDS = 900
MAX_GROWTH_MB = 20
MAX_EXTRA_DESCRIPTORS = 4  # The metrics database and its journal open on the first write.


@dataclass
class Report:
    calls: int
    answered: int = 0
    interrupted: int = 0
    """Refused or failed, with the name of the server that had just been killed."""
    wrong: int = 0
    kills: int = 0
    seconds: float = 0
    warm_mb: float = 0
    final_mb: float = 0
    extra_descriptors: int = 0
    extra_processes: int = 0
    survivors: int = 0

    def faults(self):
        checks = {
            "a request had no answer, or not its own": self.answered + self.interrupted
            != self.calls,
            "most calls failed": self.answered < self.calls / 2,
            "memory grew": self.final_mb - self.warm_mb > MAX_GROWTH_MB,
            "descriptors leaked": self.extra_descriptors > MAX_EXTRA_DESCRIPTORS,
            "processes leaked": self.extra_processes or self.survivors,
        }
        return [fault for fault, happened in checks.items() if happened]


def soak(folder, calls=100_000, clients=50, kill_every=0.5):
    report, starts = Report(calls), folder / "starts"
    servers = [
        puppet(name, {"protocol": era}, eras=[era], starts_file=str(starts))
        for name, era in SERVERS.items()
    ]
    with Proxies(folder) as proxies:
        port = proxies.configure(*servers).http()
        proxy = psutil.Process(proxies.processes[0].pid)
        asyncio.run(asyncio.wait_for(_load(report, port, proxy, clients, kill_every), MAX_SECONDS))
    report.survivors = sum(is_running(int(pid)) for pid in starts.read_text().split())
    return report


async def _load(report, port, proxy, clients, kill_every):
    chance, numbers = random.Random(0), iter(range(report.calls))
    users = [await HttpLoad.start(port, modern=bool(number % 2)) for number in range(clients)]

    async def call(user, server, number):
        wrapped = {"tool": f"{server}__echo", "arguments": {"n": number}}
        return await user.call("call_read_tool", wrapped)

    async def settle():
        for server in SERVERS:
            while (await call(users[0], server, 0)).get("isError"):
                await asyncio.sleep(0.1)
        while (await users[0].call("search_tools", {"query": "echo"}))["structuredContent"][
            "pending"
        ]:
            await asyncio.sleep(0.1)
        with suppress(AssertionError):  # Killed servers take a moment to be cleared away.
            await asyncio.to_thread(eventually, lambda: len(proxy.children()) == len(SERVERS) + 1)
        await asyncio.sleep(0.5)
        return proxy.num_fds(), len(proxy.children(recursive=True))

    async def work(user):
        for number in numbers:
            if number == report.calls // 5:
                report.warm_mb = proxy.memory_info().rss / 1e6
            server = chance.choice([*SERVERS])
            result = await call(user, server, number)
            if result.get("structuredContent") == {"n": number}:
                report.answered += 1
            elif result.get("isError") and server in result["content"][0]["text"]:
                report.interrupted += 1
            else:
                report.wrong += 1

    async def kill():
        while True:
            with suppress(psutil.Error, IndexError):
                chance.choice([c for c in proxy.children() if "-S" in c.cmdline()]).kill()
                report.kills += 1
            await asyncio.sleep(chance.uniform(0, 2 * kill_every))

    descriptors, processes = await settle()
    began, killing = time.monotonic(), asyncio.create_task(kill())
    await asyncio.gather(*map(work, users))
    killing.cancel()
    report.seconds = round(time.monotonic() - began, 1)
    final_descriptors, final_processes = await settle()
    report.final_mb = proxy.memory_info().rss / 1e6
    report.extra_descriptors = final_descriptors - descriptors
    report.extra_processes = final_processes - processes
    for user in users:
        await user.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        outcome = soak(Path(scratch), *map(int, sys.argv[1:]))
    print(json.dumps({**asdict(outcome), "faults": outcome.faults()}, indent=2))
    sys.exit(bool(outcome.faults()))
