"""The configuration file: its sections and how it is read."""

from needleroute.config.errors import ConfigError
from needleroute.config.loader import load_config
from needleroute.config.root import Config

__all__ = ["Config", "ConfigError", "load_config"]
