import contextlib
from pathlib import Path

import click

from needleroute.cli.options import config_option


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=7878,
    show_default=True,
    help="The port on 127.0.0.1. 0 takes any that is free.",
)
@click.option("--open", "open_browser", is_flag=True, help="Open it in the browser.")
@config_option
def command(port: int, open_browser: bool, config_path: Path | None) -> None:
    """Serve a page of savings, latency and health on this machine."""
    from needleroute.dashboard.server import DashboardServer
    from needleroute.dashboard.state import Dashboard

    with (
        contextlib.closing(Dashboard(config_path)) as state,
        DashboardServer(state, port) as server,
    ):
        click.echo(f"The dashboard is at {server.url} (Ctrl-C stops it)")
        if open_browser:
            click.launch(server.url)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()
