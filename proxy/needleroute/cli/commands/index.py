from pathlib import Path

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import count, echo_table
from needleroute_runtime.errors import NeedleRouteError


@click.command()
@config_option
@json_option
def command(config_path: Path | None, as_json: bool) -> None:
    """List every server's tools and index them ahead of time.

    `serve` does the same in the background. Only new and changed tools are embedded.
    """
    from needleroute.cli.indexing import indexed_router
    from needleroute.config import load_config
    from needleroute.doctor import server_row
    from needleroute.inventory import take_inventory

    config = load_config(config_path)
    servers = take_inventory(config, "all")
    with indexed_router(config, servers, always_show_progress=True) as router:
        backend = router.backend
    total = sum(len(server.tools) for server in servers)
    if as_json:
        rows = [server_row(server) for server in servers]
        echo_json(
            {"tools": total, "backend": backend.name, "model": backend.model, "servers": rows}
        )
    else:
        click.echo(f"Indexed {count(total, 'tool')} with the {backend.name} backend.")
        echo_table((s.name, s.state, count(len(s.tools), "tool")) for s in servers)
    if {server.state for server in servers} - {"disabled"} == {"failed"}:
        raise NeedleRouteError("no server answered; `needleroute status` says what to do")
