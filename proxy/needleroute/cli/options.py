"""Options and output that commands share."""

import json
from pathlib import Path

import click

config_option = click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    help="The config file. Default: config.yaml in NEEDLEROUTE_HOME, if it exists.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))
