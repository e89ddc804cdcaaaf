"""The command line. Each module in `commands` defines one `command`.

Those modules import heavy code inside their functions, so that `--help` is quick.
"""

import errno
import importlib
import io
import pkgutil
import sys
from typing import Any, NoReturn

import click

from needleroute.cli import commands
from needleroute.cli.terminal import printable
from needleroute_runtime.errors import NeedleRouteError

_INTERRUPTED = 130
_FIXES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "free some disk space and try again"),
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES, errno.EPERM, errno.ENOTDIR),
        "check its permissions, and that NEEDLEROUTE_HOME is a folder you can write to",
    ),
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand:
            raise click.NoSuchCommand(
                args[0], possibilities=self.list_commands(ctx), ctx=ctx
            ) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except NeedleRouteError as error:
            _fail(ctx, str(error), error.exit_code)
        except BrokenPipeError:
            raise  # The reader has gone, and click leaves quietly.
        except OSError as error:
            _fail(ctx, _describe(error), 1)
        except (KeyboardInterrupt, click.Abort):
            _fail(ctx, "interrupted", _INTERRUPTED)


def _fail(ctx: click.Context, message: str, exit_code: int) -> NoReturn:
    click.echo("needleroute: " + "\n".join(map(printable, message.split("\n"))), err=True)
    ctx.exit(exit_code)


def _describe(error: OSError) -> str:
    parts = (error.filename, error.strerror or str(error))
    message = ": ".join(str(part) for part in parts if part)
    return f"{message}; {fix}" if (fix := _FIXES.get(error.errno)) else message


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="needleroute")
def main() -> None:
    """An MCP proxy that picks the right tool locally and knows when it is unsure.

    New here? Try `needleroute demo`, then `needleroute init`.
    """
    from needleroute.logs import configure_logging

    configure_logging(service=False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal may lack a tool's characters.
        sys.stdout.reconfigure(errors="backslashreplace")
