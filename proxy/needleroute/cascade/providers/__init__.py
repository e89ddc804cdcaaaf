"""One module for each API dialect."""

import importlib

from needleroute.cascade.providers.base import Provider
from needleroute.config.cascade import ProviderConfig


def open_provider(config: ProviderConfig) -> Provider:
    """Import only the dialect that is used."""
    provider: Provider = importlib.import_module(f"{__name__}.{config.provider}").Client(config)
    return provider
