from contextlib import closing
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import count, echo_table
from needleroute.home import home
from needleroute_runtime.errors import NeedleRouteError


@click.group()
def command() -> None:
    """Check and read the cascade's audit trail."""


@command.command()
@config_option
@json_option
@click.option("--expect", metavar="SIGNATURE", help="A signature that the chain must still hold.")
def verify(config_path: Path | None, as_json: bool, expect: str | None) -> None:
    """Find an edited, removed or reordered receipt. Exits with 1 if there is one."""
    from needleroute.cascade import receipts
    from needleroute.cascade.keys import KEY_VARIABLE, Keyring
    from needleroute.config import load_config
    from needleroute.stores.state import open_store

    state = load_config(config_path).state
    keyring = Keyring(state, home())
    with closing(open_store(state, home())) as store:
        found = receipts.verify(store, keyring, expect)
    if as_json:
        echo_json({"ok": found.problem is None, **asdict(found), "key": keyring.source})
    if found.problem is not None:
        raise NeedleRouteError(f"the audit trail is broken: {found.problem}")
    if as_json:
        return
    if not found.receipts:
        click.echo("There are no receipts yet.")
        return
    click.echo(f"OK: {count(found.receipts, 'receipt')} verified. Last signature: {found.head}")
    if keyring.is_in_store:
        click.echo(f"The key is kept in Redis, beside the receipts. {KEY_VARIABLE} keeps it apart.")


@command.command("list")
@config_option
@json_option
@click.option("-n", "--last", type=click.IntRange(min=1), default=20, help="How many. Default: 20.")
def list_receipts(config_path: Path | None, as_json: bool, last: int) -> None:
    """Show the newest receipts."""
    from needleroute.cascade import receipts
    from needleroute.config import load_config
    from needleroute.stores.state import open_store

    with closing(open_store(load_config(config_path).state, home())) as store:
        found = receipts.latest(store, last)
    if as_json:
        echo_json(found)
    else:
        echo_table([["#", "Time", "Tenant", "Workflow", "Hops", "USD"], *map(_row, found)])


def _row(receipt: dict[str, Any]) -> list[object]:
    hops = ", ".join(f"{hop['endpoint_id']}: {hop['outcome']}" for hop in receipt["hops"])
    cost = receipt["total_cost_usd"]
    return [
        receipt["sequence"],
        f"{datetime.fromtimestamp(receipt['created_at']):%Y-%m-%d %H:%M:%S}",
        receipt["tenant_id"],
        receipt["workflow_id"] or "",
        hops or "cache",
        "unknown" if cost is None else f"{cost:.6f}",
    ]
