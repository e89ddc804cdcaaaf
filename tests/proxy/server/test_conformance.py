"""The official conformance suite, through direct mode in front of a fixture server."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.proxies import SERVERS, installed, npm_program

REQUIREMENTS = "mcp-npm/node_modules/@modelcontextprotocol/conformance/requirements"


@pytest.mark.parametrize("revision", ["2025-11-25", "2026-07-28"])
def test_every_required_server_scenario_passes(proxies, tmp_path, revision):
    required = YAML(typ="safe").load(Path(installed(f"{REQUIREMENTS}/{revision}.yaml")))["server"]
    fixture = {"name": "fixture", "command": [sys.executable, str(SERVERS / "conformance.py")]}
    port = proxies.configure(fixture, mode="direct", prefix=False).http()

    options = ["--url", f"http://127.0.0.1:{port}/mcp", "--requirements", revision]
    command = [*npm_program("conformance"), "server", *options, "--output-dir", tmp_path / "out"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=240)

    for scenario in required:
        (report,) = tmp_path.glob(f"out/server-{scenario}-2*/checks.json")
        checks = json.loads(report.read_text())
        assert not [check for check in checks if check["status"] in ("FAILURE", "WARNING")], (
            scenario
        )
        assert any(check["status"] == "SUCCESS" for check in checks), scenario
    assert run.returncode == 0, run.stdout
