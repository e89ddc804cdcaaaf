"""The whole configuration."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
from pydantic.json_schema import SkipJsonSchema

from needleroute.config.cascade import CascadeConfig, EscalationConfig, StateConfig
from needleroute.config.routing import NeedleConfig, ToolGateConfig
from needleroute.config.section import Section
from needleroute.config.upstreams import ServerConfig, UpstreamConfig


def _one_glob(text: str) -> str:
    if "," in text:
        raise ValueError("holds a comma; write each glob as its own item, as in [a, b]")
    if text.startswith(("\u201c", "\u2018")):
        raise ValueError("has curly quotes; use straight ones")
    return text.strip()


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value or []


Glob = Annotated[str, AfterValidator(_one_glob)]


class GatingConfig(Section):
    """Globs match a tool's bare name or its id."""

    always_include: tuple[Glob, ...] = ()
    """Tools to list directly, beside the search tools."""
    always_exclude: tuple[Glob, ...] = ()
    """Tools that no client can see or call. This beats every other setting."""
    only: dict[str, Annotated[tuple[Glob, ...], BeforeValidator(_listed)]] = Field(default={})
    """By server name: exclude all of that server's tools but these."""


class RiskConfig(Section):
    """Globs that set a tool's class, whatever its server says. The strictest match wins."""

    read: tuple[Glob, ...] = ()
    write: tuple[Glob, ...] = ()
    destructive: tuple[Glob, ...] = ()


class TrustConfig(Section):
    strict: bool = False
    """Block every new or changed tool until `needleroute approve` accepts it."""


class MetricsConfig(Section):
    enabled: bool = True
    db_path: str | None = None
    """Unset means metrics.sqlite in NEEDLEROUTE_HOME."""
    store_requests: bool = False
    """Also keep the text of requests and their arguments, for `needleroute finetune`."""
    retention_days: float = Field(default=30, gt=0, le=36500)
    """Records older than this are deleted."""
    usd_per_million_tokens: float = Field(default=3.0, ge=0, allow_inf_nan=False)
    """The input price of the agent's model, which turns tokens saved into dollars."""


class Config(Section):
    upstream_servers: tuple[UpstreamConfig, ...] = ()
    unusable_servers: SkipJsonSchema[dict[str, str]] = Field(default={}, exclude=True)
    """Set by the loader: the servers that it had to leave out, and why."""
    mode: Literal["search", "direct"] = "search"
    """`direct` lists every upstream tool in place of the search tools."""
    prefix: bool = True
    """In direct mode, list tools as `server__name` rather than under their own names."""
    server: ServerConfig = ServerConfig()
    toolgate: ToolGateConfig = ToolGateConfig()
    needle: NeedleConfig = NeedleConfig()
    gating: GatingConfig = GatingConfig()
    risk: RiskConfig = RiskConfig()
    trust: TrustConfig = TrustConfig()
    examples: dict[str, Annotated[tuple[str, ...], BeforeValidator(_listed)]] = Field(default={})
    """Requests that a tool answers, by its id or name."""
    metrics: MetricsConfig = MetricsConfig()
    escalation: EscalationConfig | None = None
    cascade: CascadeConfig = CascadeConfig()
    state: StateConfig = StateConfig()
