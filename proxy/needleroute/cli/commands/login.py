from pathlib import Path

import click

from needleroute.cli.options import config_option
from needleroute_runtime.errors import NeedleRouteError


@click.command()
@click.argument("server")
@config_option
@click.option("--no-browser", is_flag=True, help="Print the address instead of opening it.")
@click.option("--logout", is_flag=True, help="Revoke and delete the stored tokens.")
def command(server: str, config_path: Path | None, no_browser: bool, logout: bool) -> None:
    """Sign in to a remote server with OAuth."""
    import asyncio

    from needleroute.config import load_config

    remote = {entry.name: entry for entry in load_config(config_path).upstream_servers if entry.url}
    if server not in remote:
        known = f"those are {', '.join(remote)}" if remote else "the config has none"
        raise NeedleRouteError(f"{server!r} is not a server with a url; {known}")

    from needleroute.upstreams.oauth import log_in, log_out

    async def show(url: str) -> None:
        click.echo(f"Open this address in a browser on this machine: {url}")

    if logout:
        asyncio.run(log_out(remote[server]))
        click.echo(f"Logged out of {server}.")
    else:
        asyncio.run(log_in(remote[server], show if no_browser else None))
        click.echo(f"Logged in to {server}.")
