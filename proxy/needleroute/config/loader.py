"""Reads a configuration file."""

from pathlib import Path

from ruamel.yaml import YAML

from needleroute.config.root import Config
from needleroute_runtime.errors import NeedleRouteError


class ConfigError(NeedleRouteError):
    exit_code = 2


def load_config(path: Path | None = None) -> Config:
    return Config.model_validate(YAML(typ="safe").load(path) or {}) if path else Config()


def find_config(path: Path | None = None) -> Path:
    from needleroute.home import home

    return path or home() / "config.yaml"
