"""Each command, from start to exit. `finetune` and `serve` have files of their own."""

import subprocess
import sys

import pytest

from bench.harness import race
from bench.test_proxy import rig, serve_catalogue  # noqa: F401
from tests.support.proxies import NEEDLEROUTE, proxies  # noqa: F401


def runner(command, environment):
    return lambda _: subprocess.run(command, env=environment, capture_output=True, check=True)


@pytest.mark.parametrize("count", [10, 1000])
def test_commands_on_a_catalogue(benchmark, rig, tmp_path, count):  # noqa: F811
    serve_catalogue(rig, tmp_path, count)
    commands = (
        "index",
        "status",
        "status --stored",
        "tools",
        "route weather",
        "approve",
        "metrics",
    )
    contenders = {
        command: runner(rig.proxies.command(*command.split()), rig.proxies.env)
        for command in commands
    }
    race(benchmark, contenders, range(6), warmup=1, block=1)


def test_other_commands(benchmark, proxies, tmp_path):  # noqa: F811
    (tmp_path / ".cursor").mkdir()
    (tmp_path / ".cursor/mcp.json").write_text('{"mcpServers": {"time": {"command": "true"}}}')
    commands = ("--help", "--version", "schema", "completion bash", "receipts verify", "demo")
    commands += ("cascade demo", "benchmark", "export")
    contenders = {name: runner([*NEEDLEROUTE, *name.split()], proxies.env) for name in commands}
    contenders["init --dry-run"] = runner(
        [*NEEDLEROUTE, "init", "--client", "cursor", "--dry-run"],
        proxies.env | {"HOME": str(tmp_path)},
    )
    contenders["python alone"] = runner([sys.executable, "-c", ""], proxies.env)
    race(benchmark, contenders, range(4), warmup=1, block=1)
