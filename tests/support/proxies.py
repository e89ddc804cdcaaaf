"""Starts real `needleroute serve` processes in front of servers, and cleans up after them."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.wire_client import PATIENCE, HttpClient, StdioClient

SERVERS = Path(__file__).parent / "servers"
TOOLS = Path(__file__).parents[2] / ".tools"
NEEDLEROUTE = [sys.executable, "-m", "needleroute"]


def puppet(name="puppet", settings=None, **options):
    """The config entry for a scriptable server; servers/puppet.py shows the options."""
    command = [sys.executable, "-S", str(SERVERS / "puppet.py"), json.dumps(options)]
    return {"name": name, "command": command, **(settings or {})}


def installed(path):
    if not (TOOLS / path).exists():
        pytest.skip(f"{path} is missing: run .ci/install/proxy.sh")
    return str(TOOLS / path)


def npm_program(name):
    return [installed("node/bin/node"), installed(f"mcp-npm/node_modules/.bin/{name}")]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def text_of(result):
    return "\n".join(block.get("text", "") for block in result["content"])


def error_of(result):
    assert result.get("isError"), result
    return text_of(result)


class Proxies:
    """Every proxy from one of these shares a home, a config file and a log."""

    def __init__(self, folder):
        self.home = folder / "home"
        self.config_path = folder / "config.json"
        self.log_path = folder / "log"
        self.env = {**os.environ, "NEEDLEROUTE_HOME": str(self.home)}
        self.processes = []

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            self.stop(process)
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def configure(self, *servers, **settings):
        self.config_path.write_text(json.dumps({"upstream_servers": servers, **settings}))
        return self

    def command(self, *arguments):
        return [*NEEDLEROUTE, *arguments, "--config", str(self.config_path)]

    def run(self, *arguments, **options):
        return subprocess.run(
            self.command(*arguments), env=self.env, capture_output=True, timeout=PATIENCE, **options
        )

    def spawn(self, command, **streams):
        with self.log_path.open("ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            process = subprocess.Popen(command, env=self.env, **pipes | streams)
        self.processes.append(process)
        return process

    def stdio(self, *flags, **options):
        return StdioClient(self.spawn(self.command("serve", *flags)), **options).shake_hands()

    def http(self):
        """Start a proxy on a free loopback port, and return the port."""
        seen = len(self.log)
        self.spawn(self.command("serve", "--http", "0"), stdout=subprocess.DEVNULL)
        return int(eventually(lambda: re.search(r"serving MCP at \S+:(\d+)", self.log[seen:]))[1])

    def client(self, transport, **options):
        if transport == "stdio":
            return self.stdio(**options)
        return HttpClient(self.http(), **options).shake_hands()

    @staticmethod
    def stop(process):
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
            if process.stdin:
                with suppress(OSError):
                    process.stdin.close()


@pytest.fixture
def proxies(tmp_path):
    with Proxies(tmp_path) as started:
        yield started
