"""The shipped filler, on tools that it was not trained on."""

import pytest

from needleroute_runtime.bundle import open_bundle
from needleroute_runtime.filler.model import KIND, SHIPPED, Filler
from tests.support.needle import tool

CRATE = tool(
    "quote_crate",
    "Price a shipping crate.",
    ["length", "width"],
    length={"type": "number", "description": "Length in meters"},
    width={"type": "number", "description": "Width in meters"},
    wood={"enum": ["pine", "oak"], "description": "The kind of wood"},
)
ISSUES = tool(
    "list_milestones",
    "List the milestones of a repository.",
    ["owner", "repo"],
    owner={"type": "string", "description": "Repository owner"},
    repo={"type": "string", "description": "Repository name"},
)
LOG = tool(
    "show_log",
    "Show a log file.",
    ["path"],
    path={"type": "string", "description": "Path of the file"},
)


@pytest.fixture(scope="module")
def fill():
    filler = Filler.from_bundle(open_bundle(SHIPPED, KIND))

    def fill(request, spec):
        proposal = filler.propose(request, [spec])
        return proposal.arguments if proposal and proposal.confidence >= filler.threshold else None

    return fill


@pytest.mark.parametrize(
    ("text", "spec", "arguments"),
    [
        ("Price a crate 2 meters wide and 3.5 meters long", CRATE, {"length": 3.5, "width": 2}),
        (
            "Price an oak crate 4 meters long and 1 meter wide.",
            CRATE,
            {"length": 4, "width": 1, "wood": "oak"},
        ),
        ("List the milestones of acme/rocket", ISSUES, {"owner": "acme", "repo": "rocket"}),
        ("show the log file /var/log/café.log.", LOG, {"path": "/var/log/café.log"}),
    ],
)
def test_stated_values_are_filled(fill, text, spec, arguments):
    assert fill(text, spec) == arguments


@pytest.mark.parametrize(
    ("text", "spec"),
    [
        ("Price a crate 2 meters wide", CRATE),
        ("Price a crate 2 feet wide and 3.5 feet long", CRATE),
        ("show that log file", LOG),
        ("show the log files /var/log/a.log and /var/log/b.log", LOG),
        ("显示日志文件", LOG),
        ("", LOG),
        ("\ud800", LOG),
        ("word " * 500, LOG),
        ("x" * 10**6, LOG),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_missing_or_doubtful_value_fills_nothing(fill, text, spec):
    assert fill(text, spec) is None


def test_huge_descriptions_and_enums_are_read_in_part(fill):
    codes = {"enum": [f"zone{n}" for n in range(900)], "description": "The zone. " + "x " * 10**6}
    spec = tool("open_zone", "Open a zone. " + "y " * 10**6, ["zone"], zone=codes)
    assert fill("open the zone zone731", spec) == {"zone": "zone731"}
