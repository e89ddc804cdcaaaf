import difflib
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import count, echo_heading, printable
from needleroute_runtime.errors import NeedleRouteError

if TYPE_CHECKING:
    from needleroute.policy.policy import Change

_COLOURS = {"+": "green", "-": "red"}


@click.command()
@click.argument("names", nargs=-1)
@click.option("--yes", "-y", is_flag=True, help="Accept without asking.")
@config_option
@json_option
def command(names: tuple[str, ...], yes: bool, config_path: Path | None, as_json: bool) -> None:
    """Show how tools have changed, and accept the changes.

    NAMES are servers, tool ids or globs; the default is every change.
    """
    from needleroute.config import load_config
    from needleroute.inventory import take_inventory
    from needleroute.policy.policy import Policy
    from needleroute.policy.rules import Globs

    config = load_config(config_path)
    changes = [change for server in take_inventory(config, "all") for change in server.changes]
    if names:
        globs = Globs(names)
        changes = [
            change
            for change in changes
            if change.server in names
            or globs.match(change.id, change.server, change.current.get("name", ""))
        ]
        if not changes:
            raise NeedleRouteError(f"nothing matching {' '.join(names)} awaits approval")

    if not as_json:
        for change in changes:
            _echo_change(change)
    accepted = yes or (bool(changes) and not as_json and _confirmed(len(changes)))
    if accepted:
        Policy(config).approve(changes)
    if as_json:
        rows = [{"id": c.id, "server": c.server, "diff": _diff(c)} for c in changes]
        echo_json({"changes": rows, "approved": accepted})
    elif changes and not accepted:
        raise NeedleRouteError("nothing was approved; pass --yes to accept without being asked")
    else:
        click.echo(
            f"\nApproved {count(len(changes), 'change')}." if changes else "Nothing to approve."
        )


def _confirmed(changes: int) -> bool:
    try:
        return click.confirm(f"\nAccept {count(changes, 'change')}?")
    except click.Abort:
        if sys.stdin.isatty():
            raise
        return False  # There is nobody to ask.


def _echo_change(change: "Change") -> None:
    from needleroute.policy.risk import declared_risk

    versions = [version for version in (change.approved, change.current) if version]
    risks = dict.fromkeys(declared_risk(version) for version in versions if "name" in version)
    notes = ["changed" if change.approved else "new", " -> ".join(risks)]
    echo_heading(f"{change.id} ({', '.join(filter(None, notes))})")
    for line in _diff(change):
        click.secho(f"  {printable(line)}", fg=_COLOURS.get(line[:1]))


def _diff(change: "Change") -> list[str]:
    before, after = (
        json.dumps(version, indent=2, sort_keys=True, ensure_ascii=False).split("\n")
        if version
        else []
        for version in (change.approved, change.current)
    )
    return list(difflib.unified_diff(before, after, lineterm=""))[2:]
