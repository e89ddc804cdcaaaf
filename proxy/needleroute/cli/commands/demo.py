import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from needleroute.cli.options import echo_json, json_option
from needleroute.cli.terminal import echo_heading, echo_table, one_line

if TYPE_CHECKING:
    from needleroute.demo.tour import Step


@click.command()
@json_option
def command(as_json: bool) -> None:
    """Take a tour. It needs no keys, no config and no network."""
    import asyncio
    import tempfile

    click.echo("Starting NeedleRoute in front of three small MCP servers...", err=True)
    from needleroute.demo.tour import run_tour

    async def tour(folder: Path) -> list["Step"]:
        return [step async for step in run_tour(folder)]

    with tempfile.TemporaryDirectory(prefix="needleroute-", ignore_cleanup_errors=True) as folder:
        steps = asyncio.run(tour(Path(folder)))
    if as_json:
        echo_json({"steps": [vars(step) for step in steps]})
        return
    for number, step in enumerate(steps, 1):
        echo_heading(f"{number}. {step.point}")
        click.secho(f"  {step.tool} {json.dumps(step.arguments)}", fg="cyan")
        echo_table([*_outcome(step), ("took", f"{step.milliseconds:.1f} ms")])
    click.echo("\nNext, `needleroute init` puts it in front of your own servers.")


def _outcome(step: "Step") -> Iterator[tuple[str, str]]:
    answer = step.answer
    if step.is_error:
        yield "error", one_line(step.text, 160)
    elif step.tool == "search_tools":
        for tool in answer["tools"]:
            yield f"{tool['score']:.2f}", f"{tool['id']} ({tool['risk']}): {tool['description']}"
    elif step.tool == "route":
        yield answer["decided_by"], answer["reason"]
        if answer["tool"]:
            yield "call", f"{answer['tool']['id']} {json.dumps(answer['arguments'])}"
        else:
            yield "closest", ", ".join(tool["id"] for tool in answer["candidates"][:3])
        if answer["result"]:
            yield "result", answer["result"]["content"][0]["text"]
    else:
        yield "result", step.text
