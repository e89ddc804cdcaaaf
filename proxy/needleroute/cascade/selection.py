"""Which endpoint to ask next: hard constraints first, then the tier, then utility."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from needleroute.cascade.breaker import Health
from needleroute.cascade.endpoint import Endpoint
from needleroute.cascade.ledger import Charge
from needleroute.cascade.providers.base import Tokens
from needleroute.cascade.request import AgentStepRequest
from needleroute.config.cascade import CascadeConfig

BYTES_PER_TOKEN = 3
"""A cautious estimate, for context windows. Budgets assume a token for every byte."""
TEMPLATE_TOKENS = 64
TOOL_TEMPLATE_TOKENS = 700
"""Providers add their own instructions when a request has tools or a schema."""


@dataclass(frozen=True, slots=True)
class Option:
    """An endpoint that is able to take the request."""

    endpoint: Endpoint
    most_tokens: Tokens
    most: Charge
    """The most that the hop can cost. An unknown price counts only its tokens."""
    likely_cost: int | None


def estimated_tokens(size_bytes: int) -> int:
    return math.ceil(size_bytes / BYTES_PER_TOKEN)


def able_endpoints(
    endpoints: Iterable[Endpoint], request: AgentStepRequest, size_bytes: int, *, needs_price: bool
) -> tuple[list[Option], dict[str, str]]:
    """Return the options, and why each other endpoint cannot take the request."""
    likely_input = estimated_tokens(size_bytes)
    most_input = size_bytes + TEMPLATE_TOKENS
    if request.tools_schema or request.require_json_schema is not None:
        most_input += TOOL_TEMPLATE_TOKENS + 32 * len(request.tools_schema)
    options, excluded = [], {}
    for endpoint in endpoints:
        config, window = endpoint.config, endpoint.context_window
        output = request.max_tokens or config.max_tokens
        if request.tools_schema and not config.supports_tools:
            excluded[endpoint.id] = "it does not support tools"
        elif request.require_json_schema is not None and not config.supports_json_schema:
            excluded[endpoint.id] = "it does not support JSON schemas"
        elif window is not None and likely_input + output > window:
            needed = likely_input + output
            excluded[endpoint.id] = f"about {needed} tokens exceed its context window of {window}"
        elif needs_price and endpoint.tariff is None:
            excluded[endpoint.id] = "its price is unknown and a USD limit applies; set its `price`"
        else:
            most = Tokens(most_input, output)
            charge = Charge(endpoint.cost(most) or 0, most_input + output)
            likely_cost = endpoint.cost(Tokens(likely_input, output // 4))
            options.append(Option(endpoint, most, charge, likely_cost))
    return options, excluded


def expected_latency_ms(endpoint: Endpoint, health: Health, now: float) -> float:
    """An endpoint that nobody has timed counts as instant, so that it gets tried."""
    return health.expected_latency_ms(now) or endpoint.config.latency_ms or 0


def ranked(
    options: list[Option],
    health: Mapping[str, Health],
    level: int,
    config: CascadeConfig,
    now: float,
) -> list[Option]:
    """The wanted tier, the tiers above it, then those below. Within a tier, by utility."""
    latencies = [expected_latency_ms(o.endpoint, health[o.endpoint.id], now) for o in options]
    dearest, slowest = [1, 1, 1], [1.0, 1.0, 1.0]
    for option, latency in zip(options, latencies, strict=True):
        tier = option.endpoint.level
        dearest[tier] = max(dearest[tier], option.likely_cost or 0)
        slowest[tier] = max(slowest[tier], latency)
    order = []
    for index, (option, latency) in enumerate(zip(options, latencies, strict=True)):
        tier = option.endpoint.level
        cost = 1 if option.likely_cost is None else option.likely_cost / dearest[tier]
        penalty = config.cost_weight * cost + config.latency_weight * latency / slowest[tier]
        utility = option.endpoint.config.quality - penalty
        order.append((tier < level, abs(tier - level), -utility, index))
    return [options[entry[-1]] for entry in sorted(order)]
