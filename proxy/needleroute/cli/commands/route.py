import json
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import echo_heading, echo_table, one_line, printable

_EVIDENCE = {
    "name_cosine": "name",
    "summary_cosine": "+description",
    "whole_cosine": "+parameters",
    "bm25": "keywords",
    "name_words": "name hit",
    "server_words": "server hit",
}


@click.command()
@click.argument("request")
@click.option("--explain", is_flag=True, help="Show the evidence behind each candidate's rank.")
@config_option
@json_option
def command(request: str, explain: bool, config_path: Path | None, as_json: bool) -> None:
    """Choose a tool for one request, without running it."""
    from needleroute.cli.indexing import indexed_router
    from needleroute.config import load_config
    from needleroute.inventory import take_inventory
    from needleroute.metrics.recorder import Recorder

    config = load_config(config_path)
    servers = take_inventory(config)
    with indexed_router(config, servers) as router, closing(Recorder(config)) as recorder:
        start = time.perf_counter()
        decision = router.route(request)
        milliseconds = 1000 * (time.perf_counter() - start)
        answer = decision.to_dict()
        for server in servers:
            recorder.set_tools(server.name, server.tools)
        recorder.record_route(request, decision, milliseconds, len(json.dumps(answer)))
        if explain:
            evidence = router.explain(request)
            for candidate in answer["candidates"]:
                candidate["evidence"] = evidence[candidate["id"]]
    if as_json:
        echo_json(answer)
    else:
        _echo_answer(answer, explain)


def _echo_answer(answer: dict[str, Any], explain: bool) -> None:
    tool, arguments = answer["tool"], answer["arguments"]
    click.secho(
        printable(f"{answer['decided_by']}: {tool['id'] if tool else 'no tool'}"), bold=True
    )
    click.echo(printable(answer["reason"]))
    if tool:
        shown = "not filled" if arguments is None else json.dumps(arguments, ensure_ascii=False)
        click.echo(printable(f"arguments: {shown}"))
    if not answer["candidates"]:
        return
    echo_heading("Candidates")
    rows = [["score", "tool", "risk", *(_EVIDENCE.values() if explain else ["description"])]]
    for each in answer["candidates"]:
        if explain:
            details = [f"{each['evidence'][feature]:.2f}" for feature in _EVIDENCE]
        else:
            details = [one_line(each["description"], 60)]
        rows.append([f"{each['score']:.3f}", each["id"], each["risk"], *details])
    echo_table(rows)
    if explain:
        click.echo(
            "\nThe first three columns of evidence compare meanings, by cosine. `keywords` is BM25,"
            "\nscaled. A `hit` is the share of that part's words that the request contains."
        )
