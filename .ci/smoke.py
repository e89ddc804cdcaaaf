"""Checks an installed NeedleRoute, whose command is the one argument. Run by check-install.sh."""

import json
import subprocess
import sys
from importlib.resources import files
from importlib.util import find_spec

heavy = [name for name in ("jax", "flax", "torch", "tensorflow") if find_spec(name)]
assert not heavy, f"the base install has {heavy}"
for data in ("py.typed", "dashboard/static/index.html"):
    assert (files("needleroute") / data).is_file(), f"the wheel lacks {data}"

search, call, route, *_ = json.loads(subprocess.check_output([sys.argv[1], "demo", "--json"]))[
    "steps"
]
assert search["answer"]["backend"] == "onnx", search
assert not call["is_error"], call
assert route["answer"]["result"], route
