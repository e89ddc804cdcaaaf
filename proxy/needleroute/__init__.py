"""NeedleRoute's public API. Names load on first use, so that importing the package is quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from needleroute.cascade.engine import Cascade
    from needleroute.cascade.receipts import Hop, Receipt
    from needleroute.cascade.request import AgentStepRequest, InvalidRequestError, ToolCall
    from needleroute.cascade.results import BudgetExceededError, CascadeError, StepResult
    from needleroute.config import Config, ConfigError, load_config
    from needleroute.policy.tool import Tool
    from needleroute.routing.results import Decision, Hit, SearchResult
    from needleroute.routing.router import Router
    from needleroute_runtime.errors import NeedleRouteError

__all__ = [
    "AgentStepRequest",
    "BudgetExceededError",
    "Cascade",
    "CascadeError",
    "Config",
    "ConfigError",
    "Decision",
    "Hit",
    "Hop",
    "InvalidRequestError",
    "NeedleRouteError",
    "Receipt",
    "Router",
    "SearchResult",
    "StepResult",
    "Tool",
    "ToolCall",
    "load_config",
]

_MODULES = (
    "needleroute_runtime.errors",
    "needleroute.config",
    "needleroute.routing.router",
    "needleroute.cascade.request",
    "needleroute.cascade.receipts",
    "needleroute.cascade.results",
    "needleroute.cascade.engine",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for module in map(importlib.import_module, _MODULES):
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
