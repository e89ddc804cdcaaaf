"""A configured model, with its client and its price, both made on first use."""

import hashlib
from functools import cached_property
from typing import Any

from needleroute.cascade.prices import Tariff, find_tariff
from needleroute.cascade.providers import open_provider
from needleroute.cascade.providers.base import Provider, Tokens
from needleroute.config import Config
from needleroute.config.cascade import DEFAULT_MODELS, TIERS, EndpointConfig

ESCALATION_ID = "escalation"


class Endpoint:
    def __init__(self, config: EndpointConfig) -> None:
        self.config = config
        self.id = config.id
        self.level = TIERS.index(config.tier)
        # Health is shared through the store. An id that names another model starts afresh.
        target = repr((config.id, config.provider, config.model, config.base_url, config.region))
        self.health_key = f"health:{hashlib.sha256(target.encode()).hexdigest()[:24]}"

    @cached_property
    def provider(self) -> Provider:
        return open_provider(self.config)

    @cached_property
    def tariff(self) -> Tariff | None:
        return find_tariff(self.config, self.provider.model)

    @cached_property
    def context_window(self) -> int | None:
        return self.config.context_window or (self.tariff.context_window if self.tariff else None)

    def cost(self, tokens: Tokens) -> int | None:
        return None if self.tariff is None else self.tariff.cost(tokens)

    def describe(self) -> dict[str, Any]:
        config = self.config
        model = config.model or DEFAULT_MODELS[config.provider]
        return {"id": self.id, "tier": config.tier, "provider": config.provider, "model": model}

    def close(self) -> None:
        if "provider" in vars(self):
            self.provider.close()


def configured_endpoints(config: Config) -> list[Endpoint]:
    sections = list(config.cascade.endpoints)
    if config.escalation is not None:
        name = ESCALATION_ID
        while any(section.id == name for section in sections):
            name += "_"
        sections.append(EndpointConfig(id=name, **dict(config.escalation)))
    return [Endpoint(section) for section in sections]
