import json
import os
import subprocess
import sys

PROGRAM = r"""
import logging
from needleroute.config.variables import expand_variables
from needleroute.logs import configure_logging
configure_logging()
url = expand_variables("http://me:hunter2@127.0.0.1/${API_KEY}/mcp?token=hunter2")
logging.getLogger("needleroute.x").info("%s said \x1b[2J\nhi", url, extra={"server": "s"})
logging.getLogger("a_library").info("Bearer hunter2hunter2")
"""


def log_lines(**environment):
    environment = os.environ | {"API_KEY": "hunter2-key"} | environment
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True
    )
    assert not done.stdout
    return done.stderr.splitlines()


def test_a_service_logs_one_json_object_a_line_without_secrets():
    (entry,) = map(json.loads, log_lines())
    assert (entry["level"], entry["logger"], entry["server"]) == ("info", "needleroute.x", "s")
    assert entry["message"].startswith("http://***@127.0.0.1/***/mcp?token=*** said")


def test_text_logs_cannot_steer_the_terminal():
    (line,) = log_lines(NEEDLEROUTE_LOG_FORMAT="text", NEEDLEROUTE_LOG_LEVEL="debug")
    assert line.endswith(r"said \x1b[2J\nhi")
