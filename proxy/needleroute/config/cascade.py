"""Settings for the LLM cascade and its shared state."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, SecretStr, field_validator, model_validator

from needleroute.config.section import Section

DEFAULT_MODELS = {"bedrock": "anthropic.claude-haiku-4-5-20251001-v1:0", "mock": "mock"}


def _tier_name(name: Any) -> Any:
    if not isinstance(name, str):
        return name
    return "frontier_reasoning" if name.lower() == "frontier" else name.lower()


Tier = Annotated[
    Literal["fast_local", "balanced", "frontier_reasoning"],
    BeforeValidator(_tier_name),
]
TIERS: tuple[Tier, ...] = ("fast_local", "balanced", "frontier_reasoning")
Period = Literal["hour", "day", "week", "month", "total"]
Amount = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
TokenCount = Annotated[int, Field(ge=0)]


class PriceConfig(Section):
    """USD per million tokens."""

    input: Amount
    output: Amount
    cache_read: Amount | None = None
    cache_write: Amount | None = None


class ProviderConfig(Section):
    provider: Literal["bedrock", "openai", "anthropic", "mock"]
    """`openai` is any compatible server. `mock` answers with placeholders and says so."""
    model: str = ""
    base_url: str | None = None
    region: str | None = None
    """For Bedrock. Unset means the AWS profile's region, or else us-east-1."""
    api_key: SecretStr | None = None
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    max_tokens: int = Field(default=1024, ge=1)
    """The output limit, for requests that set none."""
    temperature: float | None = Field(default=None, ge=0, le=2)
    """Sent only when set, since some models refuse it."""
    timeout_s: float = Field(default=30, gt=0, le=3600)
    price: PriceConfig | None = None
    """Unset means the price that genai-prices lists."""
    context_window: int | None = Field(default=None, ge=1)
    supports_tools: bool = True
    supports_json_schema: bool = True
    force_tools: bool | None = None
    """Whether the model accepts "you must call a tool". Unset means by model."""
    limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    """For `openai`. Unset means max_completion_tokens at OpenAI and Azure, max_tokens elsewhere."""
    logprobs: bool | None = None
    """For `openai`: whether to ask for logprobs. Unset means only from a server on this machine."""

    @field_validator("base_url")
    @classmethod
    def _is_http(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("must start with http:// or https:// and name a host")
            if parts.username is not None:
                raise ValueError("must not hold credentials; use api_key_env")
        return url

    @model_validator(mode="after")
    def _names_a_model(self) -> Self:
        if not self.model and self.provider not in DEFAULT_MODELS:
            raise ValueError(f"the {self.provider} provider needs a `model`")
        return self


class EscalationConfig(ProviderConfig):
    """Shorthand for one balanced endpoint with the id `escalation`."""

    provider: Literal["bedrock", "openai", "anthropic", "mock"] = "bedrock"


class EndpointConfig(ProviderConfig):
    id: str = Field(min_length=1, max_length=200)
    tier: Tier = "balanced"
    quality: float = Field(default=0.8, ge=0, le=1)
    """A prior that ranks endpoints of the same tier."""
    latency_ms: float | None = Field(default=None, ge=0)
    """The latency to expect until one has been measured."""


class TenantBudgetConfig(Section):
    usd: Amount | None = None
    tokens: TokenCount | None = None


class BudgetsConfig(Section):
    tenant_usd: Amount | None = None
    tenant_tokens: TokenCount | None = None
    tenant_period: Period = "month"
    workflow_usd: Amount | None = None
    workflow_tokens: TokenCount | None = None
    workflow_period: Period = "month"
    soft_cap: float = Field(default=0.8, gt=0, le=1)
    """The share of a budget from which steps run one tier lower."""
    tenants: dict[str, TenantBudgetConfig] = Field(default_factory=dict)
    """Caps for named tenants, in place of `tenant_usd` and `tenant_tokens`."""


class BreakerConfig(Section):
    failures: int = Field(default=3, ge=1, le=20)
    """Open after this many failures in a row, or when half of the last 20 calls failed."""
    cooldown_s: float = Field(default=30, gt=0, le=3600)
    """How long to stay open when the provider gave no wait hint."""


class CacheConfig(Section):
    enabled: bool = True
    ttl_s: float = Field(default=3600, gt=0, le=1e9)
    max_entries: int = Field(default=10_000, ge=1)
    near_misses: bool = False
    """Mark a miss whose SimHash is within 3 bits of a recent prompt's. It is still a miss."""


class CascadeConfig(Section):
    endpoints: tuple[EndpointConfig, ...] = Field(default=(), max_length=200)
    budgets: BudgetsConfig = BudgetsConfig()
    breaker: BreakerConfig = BreakerConfig()
    cache: CacheConfig = CacheConfig()
    baseline: str | None = None
    """The endpoint that savings are counted against. Unset means the first of the highest tier."""
    cost_weight: Amount = 0.3
    latency_weight: Amount = 0.1
    learned_complexity: bool = True
    """Add the learned head to the four hand-made features. It costs one embedding per step."""

    @model_validator(mode="after")
    def _ids_are_sound(self) -> Self:
        ids = [endpoint.id for endpoint in self.endpoints]
        if repeated := {name for name in ids if ids.count(name) > 1}:
            raise ValueError(f"two endpoints have the id {min(repeated)!r}")
        if self.baseline is not None and self.baseline not in ids:
            raise ValueError(f"the baseline {self.baseline!r} is not the id of an endpoint")
        return self


class StateConfig(Section):
    url: str | None = Field(default=None, repr=False)
    """A Redis or Valkey URL. Unset means SQLite in NEEDLEROUTE_HOME."""
    prefix: str = "needleroute"
    """Starts every Redis key, so that several deployments can share one server."""

    @field_validator("url")
    @classmethod
    def _is_redis(cls, url: str | None) -> str | None:
        schemes = ("redis", "rediss", "valkey", "valkeys", "unix")
        if url is not None and urlsplit(url).scheme not in schemes:
            raise ValueError("must start with redis://, rediss://, valkey:// or unix://")
        return url
