from pathlib import Path

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import count, echo_heading, echo_table, one_line

_PAIRS_SHOWN = 20


@click.command()
@click.option("--refresh", is_flag=True, help="Ask every server again, not the stored catalogue.")
@config_option
@json_option
def command(refresh: bool, config_path: Path | None, as_json: bool) -> None:
    """List the tools with their risk classes, and the look-alikes."""
    from needleroute.cli.indexing import indexed_router
    from needleroute.config import load_config
    from needleroute.inventory import take_inventory

    config = load_config(config_path)
    servers = take_inventory(config, "all" if refresh else "unknown")
    tools = [tool for server in servers for tool in server.tools]
    with indexed_router(config, servers) as router:
        pairs = [(a.id, b.id, round(cosine, 3)) for a, b, cosine in router.lookalikes()]

    if as_json:
        fields = ("id", "server", "name", "risk", "description")
        echo_json(
            {
                "tools": [{field: getattr(tool, field) for field in fields} for tool in tools],
                "lookalikes": [{"tools": [a, b], "similarity": cosine} for a, b, cosine in pairs],
            }
        )
        return
    click.secho(count(len(tools), "tool"), bold=True)
    echo_table((tool.id, tool.risk, one_line(tool.description, 60)) for tool in tools)
    if pairs:
        echo_heading(f"Hard to tell apart: {count(len(pairs), 'pair')}")
        echo_table(pairs[:_PAIRS_SHOWN])
        click.echo("\nExclude one of a pair, or give each some requests in the config:\n")
        click.echo(f"  examples:\n    {pairs[0][0]}: [a request that only this tool should answer]")
