"""The command line. Each module in `commands` defines one `command`.

Those modules import heavy code inside their functions, so that `--help` is quick.
"""

import importlib
import pkgutil
from typing import Any

import click

from needleroute.cli import commands
from needleroute_runtime.errors import NeedleRouteError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NeedleRouteError as error:
            click.echo(f"needleroute: {error}", err=True)
            ctx.exit(error.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="needleroute")
def main() -> None:
    """An MCP proxy that picks the right tool locally and knows when it is unsure."""
