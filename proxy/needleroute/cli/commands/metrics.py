from pathlib import Path

import click

from needleroute.cli.options import config_option, echo_json, json_option


@click.command()
@click.option("--last", "period", default="24h", show_default=True, help="Such as 30m, 24h or 7d.")
@config_option
@json_option
def command(period: str, config_path: Path | None, as_json: bool) -> None:
    """Show what was decided, how fast, and what it saved."""
    from needleroute.cli.metrics_text import echo_metrics
    from needleroute.config import load_config
    from needleroute.metrics.report import summarize

    summary = summarize(load_config(config_path), period)
    if as_json:
        echo_json(summary)
        return
    echo_metrics(summary)
    if summary["total_decisions"]:
        click.echo("\n" + click.wrap_text(summary["method"]))
