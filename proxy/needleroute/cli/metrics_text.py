"""Prints a metrics summary, for `metrics`, `status` and `demo`."""

from collections.abc import Mapping
from typing import Any

import click

from needleroute.cli.terminal import echo_heading, echo_table


def echo_metrics(summary: Mapping[str, Any]) -> None:
    echo_heading(f"Last {summary['period']}")
    if not summary["total_decisions"] and not summary["calls"]:
        off = "" if summary["enabled"] else ", and metrics.enabled is off"
        click.echo(f"  Nothing is recorded in this period{off}.")
        return
    echo_table(_headlines(summary))
    if latencies := summary["latency_ms"]:
        echo_heading("Latency, ms")
        rows = (
            (kind, *(f"{ms:.2f}" for ms in ranks.values())) for kind, ranks in latencies.items()
        )
        echo_table([("", "p50", "p95", "p99"), *rows])
    if summary["top_tools"]:
        echo_heading("Top tools")
        echo_table([("", "picked", "called"), *(tuple(t.values()) for t in summary["top_tools"])])
    if summary["escalation_reasons"]:
        echo_heading("Escalation reasons")
        echo_table(summary["escalation_reasons"].items())


def _headlines(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    templates = {
        "Decisions": ("total_decisions", "{:,} (searches {searches:,}, routes {routes:,})"),
        "Decided locally": ("local_share", "{:.0%} of routes"),
        "Escalation rate": ("escalation_rate", "{:.0%} of routes ({undecided:,} left undecided)"),
        "Average confidence": ("average_confidence", "{:.2f}"),
        "Average latency": ("average_latency_ms", "{:.1f} ms"),
        "Calls": ("calls", "{:,} ({failed_calls:,} failed)"),
        "Tokens saved": ("tokens_saved", "{:,}"),
        "Tokens used": ("tokens_used", "{:,} ({escalation_tokens:,} on escalations)"),
        "Dollars saved": (
            "usd_saved",
            "{:,.2f} at ${usd_per_million_tokens:g} a million tokens,"
            " after ${escalation_cost_usd:.4f} on escalations",
        ),
    }
    return [
        (label, "-" if summary[key] is None else template.format(summary[key], **summary))
        for label, (key, template) in templates.items()
    ]
