"""The whole configuration."""

from typing import Literal

from needleroute.config.cascade import CascadeConfig, EscalationConfig, StateConfig
from needleroute.config.routing import NeedleConfig, ToolGateConfig
from needleroute.config.section import Section
from needleroute.config.upstreams import ServerConfig, UpstreamConfig


class GatingConfig(Section):
    always_include: tuple[str, ...] = ()
    always_exclude: tuple[str, ...] = ()


class RiskConfig(Section):
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()
    destructive: tuple[str, ...] = ()


class MetricsConfig(Section):
    enabled: bool = True
    db_path: str | None = None
    store_requests: bool = False


class Config(Section):
    upstream_servers: tuple[UpstreamConfig, ...] = ()
    mode: Literal["search", "direct"] = "search"
    prefix: bool = True
    """In direct mode, list tools as `server__name` rather than under their own names."""
    server: ServerConfig = ServerConfig()
    toolgate: ToolGateConfig = ToolGateConfig()
    needle: NeedleConfig = NeedleConfig()
    gating: GatingConfig = GatingConfig()
    risk: RiskConfig = RiskConfig()
    examples: dict[str, tuple[str, ...]] = {}
    """Requests that a tool answers, by its id or name."""
    metrics: MetricsConfig = MetricsConfig()
    escalation: EscalationConfig | None = None
    cascade: CascadeConfig = CascadeConfig()
    state: StateConfig = StateConfig()
