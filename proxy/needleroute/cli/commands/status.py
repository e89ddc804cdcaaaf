from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import count, echo_heading, echo_table, one_line, printable


@click.command()
@click.option("--stored", is_flag=True, help="Start no server; show what was last seen.")
@click.option("--check", is_flag=True, help="Exit with status 1 if there is any problem.")
@config_option
@json_option
def command(stored: bool, check: bool, config_path: Path | None, as_json: bool) -> None:
    """Check servers, models and providers, and say what to fix."""
    from needleroute.config import load_config
    from needleroute.doctor import examine
    from needleroute.inventory import take_inventory
    from needleroute.routing.router import Router

    config = load_config(config_path)
    with Router(config=config) as router:
        servers = take_inventory(config, "none" if stored else "all")
        report = examine(config, config_path, servers, router.describe())
    if as_json:
        echo_json(report)
    else:
        _echo_report(report)
    if check and report["problems"]:
        raise SystemExit(1)


def _echo_report(report: Mapping[str, Any]) -> None:
    from needleroute.cli.metrics_text import echo_metrics

    click.echo(f"Config: {printable(report['config'] or 'none, so the defaults apply')}")
    echo_heading(f"Servers: {len(report['servers'])}, with {count(report['tools'], 'tool')}")
    echo_table(map(_server_cells, report["servers"]))
    echo_heading("Routing")
    echo_table(_routing_rows(report))

    echo_heading("Providers")
    if not report["endpoints"]:
        click.echo("  None: nothing is sent to an LLM, and unsure routes go back to the agent.")
    fields = ("id", "tier", "provider", "model", "state")
    echo_table([endpoint[field] for field in fields] for endpoint in report["endpoints"])
    if report["budgets"]:
        echo_heading("Budgets")
        echo_table(
            (
                b["scope"],
                b["name"],
                f"${b['spent_usd']:.4f}",
                f"{b['utilization']:.0%} used",
                b["state"],
            )
            for b in report["budgets"]
        )
    if report["metrics"]:
        echo_metrics(report["metrics"])

    problems = report["problems"]
    echo_heading(count(len(problems), "problem") if problems else "No problems")
    for problem in problems:
        click.secho(printable(f"  {problem['subject']}: {problem['problem']}"), fg="yellow")
        if problem["fix"]:
            click.echo(printable(f"    {problem['fix']}"))


def _server_cells(server: Mapping[str, Any]) -> tuple[str, ...]:
    risks = ", ".join(f"{number} {risk}" for risk, number in server["risks"].items() if number)
    detail = one_line(server["error"], 70) if server["error"] else risks
    return server["name"], server["state"], count(server["tools"], "tool"), detail


def _routing_rows(report: Mapping[str, Any]) -> list[tuple[str, str]]:
    writer = report["models"]["arguments"]
    rows = [
        ("Backend", f"{report['backend']} ({report['reason'] or 'the fast path'})"),
        ("Ranker", report["models"]["ranker"]),
        ("Needle", f"{writer['model']} ({writer['kind']}, backend {writer['backend']})"),
    ]
    if report["calibrated"]:
        expected = (
            f"{report['threshold']:.2f}: expect about {report['expected_precision']:.0%}"
            f" of local decisions to be right and {report['expected_coverage']:.0%} to be local,"
            " as on the tools held out from training"
        )
        rows.append(("Threshold", expected))
    return rows
