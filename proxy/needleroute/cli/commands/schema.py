import click

from needleroute.cli.options import echo_json


@click.command()
def command() -> None:
    """Print the config file's JSON Schema, for editors."""
    from needleroute.config.json_schema import config_schema

    echo_json(config_schema())
