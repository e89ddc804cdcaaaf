from pathlib import Path
from typing import Any

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import echo_table, printable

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
    """Adapt the ranker to your tools; switch only if it is better."""
    from needleroute.config import load_config
    from needleroute.finetune.ranker import finetune_ranker, roll_back
    from needleroute.finetune.sources import gather
    from needleroute.routing.locations import RankerLocation

    config = load_config(config_path)
    location = RankerLocation(config.toolgate.embedding_model)
    if rollback:
        report: dict[str, Any] = {"model": str(roll_back(location) or location.setting)}
    else:
        dataset = gather(config, tools_file, example_files, generate)
        report = finetune_ranker(location, dataset, steps=steps, seed=seed)
    if as_json:
        echo_json(report)
        return
    if not rollback:
        click.echo(f"On {report['examples']['scoring']:,} held-out examples:")
        rows = [
            [when, *(f"{v:.1%}" for v in report[when].values())] for when in ("before", "after")
        ]
        echo_table([["", *report["before"]], *rows])
    if report["model"]:
        click.echo(printable(f"Now in use: {report['model']}. Restart running proxies to load it."))
    else:
        click.echo("The tuned model is no better, so nothing changed.")
