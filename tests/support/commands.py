"""Runs the command line in this process."""

import json
import logging

from click.testing import CliRunner

from needleroute.cli import main


def run(*arguments, exit_code=0, input=None):
    handlers = logging.root.handlers[:]
    try:
        result = CliRunner().invoke(
            main, list(map(str, arguments)), input=input, catch_exceptions=False
        )
    finally:
        logging.root.handlers[:] = handlers
    assert result.exit_code == exit_code, result.output
    return result


def run_json(*arguments, exit_code=0):
    return json.loads(run(*arguments, "--json", exit_code=exit_code).stdout)


def write_config(folder, **sections):
    path = folder / "config.yaml"
    path.write_text(json.dumps(sections))
    return path
