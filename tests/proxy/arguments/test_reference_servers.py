"""One `route` call picks the tool, writes its arguments and runs it, with no provider."""

import pytest

from tests.support.proxies import eventually, installed, npm_program, proxies, text_of  # noqa: F401

TOKYO = {"timezone": "Asia/Tokyo"}, "+09:00"


@pytest.mark.parametrize(
    ("threshold", "text", "arguments", "expected"),
    [
        (None, "what is the current time in Asia/Tokyo", *TOKYO),
        (None, "read the first 3 lines of the text file {note}", {"head": 3}, "buy lemons"),
        # These fit sibling tools too, so by default the ranker leaves them undecided.
        (0.4, "what time is it in Asia/Tokyo", *TOKYO),
        (0.4, "read the file {note}", {}, "buy lemons"),
    ],
)
def test_route_runs_an_easy_call(proxies, tmp_path, threshold, text, arguments, expected):  # noqa: F811
    note = tmp_path / "note.txt"
    note.write_text("buy lemons")
    client = proxies.configure(
        {"name": "files", "command": [*npm_program("mcp-server-filesystem"), str(tmp_path)]},
        {"name": "time", "command": [installed("mcp-python/bin/mcp-server-time")]},
        needle={"confidence_threshold": threshold},
    ).stdio()
    eventually(lambda: not client.search("time")["pending"])

    result = client.use("route", request=text.format(note=note), execute=True)

    answer = result["structuredContent"]
    assert answer["decided_by"] == "local", answer["reason"]
    assert answer["arguments"] == arguments | ({"path": str(note)} if "{note}" in text else {})
    assert expected in text_of(result)
