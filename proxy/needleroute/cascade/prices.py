"""What tokens cost. Money is counted in whole nano-dollars, so that sums are exact."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from needleroute.cascade.providers.base import Tokens
from needleroute.config.cascade import ProviderConfig

NANOS_PER_USD = 10**9

Rates = tuple[float, float, float | None, float | None]
"""USD per million tokens: input, output, cache read and cache write."""


def to_nanos(usd: float) -> int:
    return round(usd * NANOS_PER_USD)


def to_usd(nanos: int | None) -> float | None:
    return None if nanos is None else nanos / NANOS_PER_USD


@dataclass(frozen=True, slots=True)
class Tariff:
    rates: Callable[[int], Rates]
    """Some models charge more per token for a long input."""
    context_window: int | None = None

    def cost(self, tokens: Tokens) -> int:
        input_rate, output_rate, read_rate, write_rate = self.rates(tokens.input)
        micro_usd = tokens.input * input_rate + tokens.output * output_rate
        if read_rate is not None:
            micro_usd += tokens.cache_read * (read_rate - input_rate)
        if write_rate is not None:
            micro_usd += tokens.cache_write * (write_rate - input_rate)
        return math.ceil(round(micro_usd * 1000, 3))


def find_tariff(config: ProviderConfig, model: str) -> Tariff | None:
    """The configured price, or else the listed one. None means unknown, which is not free."""
    if (price := config.price) is not None:
        rates = (price.input, price.output, price.cache_read, price.cache_write)
        return Tariff(lambda _: rates)
    if config.provider == "mock":
        return Tariff(lambda _: (0, 0, None, None))
    listing = _listing(config, model)
    if listing is None:
        return None

    def listed_rates(input_tokens: int) -> Rates:
        prices = vars(listing.get_prices(datetime.now(UTC)))
        kinds = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
        input_rate, output_rate, read, write = (_rate(prices.get(k), input_tokens) for k in kinds)
        return input_rate or 0, output_rate or 0, read, write

    return Tariff(listed_rates, listing.context_window) if any(listed_rates(0)[:2]) else None


def _listing(config: ProviderConfig, model: str) -> Any:
    """Look in the table that ships with genai-prices: by vendor, by URL, then by name alone."""
    from genai_prices.data_snapshot import get_snapshot

    vendor = {"bedrock": "aws", "anthropic": "anthropic"}.get(config.provider)
    for url in (config.base_url, None):
        try:
            return get_snapshot().find_provider_model(model, None, vendor, url)[1]
        except LookupError:
            continue
    return None


def _rate(price: Any, input_tokens: int) -> float | None:
    if hasattr(price, "tiers"):
        reached = [tier.price for tier in price.tiers if input_tokens > tier.start]
        price = reached[-1] if reached else price.base
    return None if price is None else float(price)
