"""Where an HTTP provider lives, and the key that goes to it."""

import os
from urllib.parse import urlsplit

from needleroute.cascade.providers.base import ProviderError
from needleroute.config.cascade import ProviderConfig

BASE_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
KEY_VARIABLES = {
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "api.openai.com": "OPENAI_API_KEY",
    "generativelanguage.googleapis.com": "GEMINI_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}


def base_url(config: ProviderConfig) -> str:
    return config.base_url or BASE_URLS.get(config.provider, "")


def api_key(config: ProviderConfig) -> str | None:
    """A vendor's usual variable is read only for that vendor's own host."""
    variable = config.api_key_env or KEY_VARIABLES.get(urlsplit(base_url(config)).hostname or "")
    if config.api_key is not None:
        key = config.api_key.get_secret_value().strip()
    elif variable is None:
        return None
    elif not (key := os.environ.get(variable, "").strip()):
        raise ProviderError("misconfigured", f"no credentials: set {variable}")
    if not (key.isascii() and key.isprintable()):
        raise ProviderError("misconfigured", "the API key holds characters that no key has")
    return key
