from pathlib import Path

import click

from needleroute.cli.options import config_option, echo_json, json_option
from needleroute.cli.terminal import echo_heading, echo_table


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write the bundles into this folder. Default: where `serve` looks for them.",
)
@click.option("--needle", metavar="SOURCE", help="A Needle checkpoint: a hub name or a folder.")
@config_option
@json_option
def command(out: Path | None, needle: str | None, config_path: Path | None, as_json: bool) -> None:
    """Convert the Flax models to checked int8 ONNX bundles."""
    from needleroute.arguments.exporting import export_writers
    from needleroute.config import load_config
    from needleroute.routing.backend import export_ranker
    from needleroute.routing.locations import RankerLocation

    config = load_config(config_path)
    location = RankerLocation(config.toolgate.embedding_model)
    report = {"ranker": export_ranker(location, out), **export_writers(config, needle, out)}
    if as_json:
        echo_json(report)
        return
    for name, facts in report.items():
        echo_heading(name)
        echo_table((key, f"{v:.4g}" if isinstance(v, float) else v) for key, v in facts.items())
