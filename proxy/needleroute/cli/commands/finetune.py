from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import echo_heading, echo_table, printable

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option(
    "--examples",
    "example_files",
    type=_FILE,
    multiple=True,
    help="JSONL or CSV with `request` and `tool`, and optionally `arguments`. May be repeated.",
)
@click.option(
    "--generate",
    type=click.IntRange(1, 50),
    metavar="N",
    help="Have the configured LLM write N requests for each tool, within the budget.",
)
@click.option("--tools", "tools_file", type=_FILE, help="A tools.jsonl, in place of the servers.")
@click.option("--steps", type=click.IntRange(1), help="Default: by the number of examples.")
@click.option("--seed", type=click.IntRange(0), default=0)
@click.option("--rollback", is_flag=True, help="Go back to the model before the last finetune.")
@config_option
@json_option
def command(
    example_files: tuple[Path, ...],
    generate: int | None,
    tools_file: Path | None,
    steps: int | None,
    seed: int,
    rollback: bool,
    config_path: Path | None,
    as_json: bool,
) -> None:
    """Adapt the models to your tools; switch only if they are better."""
    from needleroute.config import load_config
    from needleroute.finetune.runs import finetune, roll_back
    from needleroute.finetune.sources import gather

    config = load_config(config_path)
    if rollback:
        reports = roll_back(config)
    else:
        dataset = gather(config, tools_file, example_files, generate)
        reports = finetune(config, dataset, steps=steps, seed=seed)
    if as_json:
        echo_json(reports)
    else:
        for name, report in reports.items():
            _echo_report(name, report)


def _echo_report(name: str, report: dict[str, Any]) -> None:
    echo_heading(name)
    if "before" in report:
        rows = [
            [when, *("-" if value is None else f"{value:.1%}" for value in report[when].values())]
            for when in ("before", "after")
        ]
        echo_table([["on held-out examples", *report["before"]], *rows])
    if report["model"]:
        click.echo(printable(f"Now in use: {report['model']}. Restart running proxies to load it."))
    else:
        click.echo("The tuned model is no better, so nothing changed.")
