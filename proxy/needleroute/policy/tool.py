"""A tool that the policy has admitted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from needleroute_runtime.tools import ToolSpec

Risk = Literal["read", "write", "destructive"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Tool(ToolSpec):
    risk: Risk
    definition: Mapping[str, Any]
    """The whole MCP definition, as the agent may see it."""
