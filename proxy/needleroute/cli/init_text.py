"""What `init` says, and the one question that it asks."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from needleroute.cli.terminal import count, echo_heading, echo_table, one_line, printable
from needleroute.clients.importing import Finding
from needleroute.doctor import login_command


def finding_row(finding: Finding) -> dict[str, Any]:
    return {
        "client": finding.source.client,
        "path": str(finding.source.path),
        "problem": finding.problem,
        "switched": finding.switched,
        "servers": [
            {"name": s.server.name, "imported_as": s.name, "state": s.state, "detail": s.detail}
            for s in finding.servers
        ],
    }


def echo_findings(findings: Sequence[Finding]) -> None:
    if not findings:
        click.echo("No client has any server left to import.")
    for finding in findings:
        echo_heading(f"{finding.source.client}: {finding.source.path}")
        echo_table(
            (
                each.server.name
                + ("" if each.name in (None, each.server.name) else f" as {each.name}"),
                each.state.replace("_", " "),
                one_line(each.detail, 160),
            )
            for each in finding.servers
        )


def offer_read_tools(proposed: Sequence[str], *, accepted: bool) -> bool:
    if not proposed:
        return False
    echo_heading("Proposed for risk.read: these look read-only, but their servers do not say so")
    echo_table((tool,) for tool in proposed)
    if accepted:
        return True
    if sys.stdin.isatty():
        return click.confirm("Let call_read_tool and route run them?")
    click.echo("Not added. To accept the list, run this again with --accept-read.")
    return False


def echo_outcome(outcome: Mapping[str, Any], *, switch: bool) -> None:
    dry_run, config, clients = outcome["dry_run"], outcome["config"], outcome["clients"]
    wrote = "Would write" if dry_run else "Wrote"
    lines = ["", f"{wrote} {config}" if outcome["config_changed"] else f"{config} is up to date."]
    for client in clients:
        if client["problem"]:
            lines.append(f"Left {client['client']} alone: {client['problem']}")
        if moved := client["switched"]:
            kept = [each["name"] for each in client["servers"] if each["name"] not in moved]
            lines.append(
                f"{'Would switch' if dry_run else 'Switched'} {client['client']} over for"
                f" {count(len(moved), 'server')}"
                + (f"; it keeps {', '.join(kept)}." if kept else ".")
            )
    waiting = (
        s["imported_as"] for c in clients for s in c["servers"] if s["state"] == "needs_login"
    )
    lines += [f"Needs a login: {login_command(name, config)}" for name in dict.fromkeys(waiting)]
    if outcome["project_files"]:
        lines.append("This folder has servers of its own, which stay here. --project imports them.")
    if not switch and any(client["servers"] for client in clients):
        lines.append("Your clients are unchanged. Add --switch to point them at NeedleRoute.")
    elif not dry_run and any(client["switched"] for client in clients):
        lines.append("Restart those clients. `needleroute init --undo` switches them back.")
    click.echo("\n".join(map(printable, lines)))
