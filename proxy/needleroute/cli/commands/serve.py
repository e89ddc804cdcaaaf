from pathlib import Path

import click

from needleroute.cli.options import config_option


def _address(
    ctx: click.Context, param: click.Parameter, text: str | None
) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _, port = text.rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise click.BadParameter("give a port, or a host and a port, such as 127.0.0.1:8765")
    return host.strip("[]") or "127.0.0.1", int(port)


@click.command()
@click.option(
    "--fast/--reference",
    default=True,
    help="Rank on onnxruntime (the default, falling back to JAX), or on JAX.",
)
@config_option
@click.option(
    "--http",
    "address",
    metavar="[HOST:]PORT",
    callback=_address,
    help="Serve many clients over HTTP at /mcp, instead of one over stdio.",
)
def command(fast: bool, config_path: Path | None, address: tuple[str, int] | None) -> None:
    """Run the MCP proxy."""
    from needleroute.config import load_config
    from needleroute.logs import configure_logging
    from needleroute.server.run import run

    configure_logging()
    run(load_config(config_path), config_path, reference=not fast, address=address)
