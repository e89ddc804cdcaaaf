"""One step of an agent's work, as the cascade is asked for it."""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from needleroute.config.cascade import Tier
from needleroute_runtime.errors import NeedleRouteError

MAX_REQUEST_BYTES = 4_000_000
MAX_TOOLS = 512
MAX_MESSAGES = 10_000

Name = Annotated[str, Field(min_length=1, max_length=256)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

_encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class InvalidRequestError(NeedleRouteError):
    exit_code = 2


def to_json(value: object) -> bytes:
    """Encode exactly: unlike orjson, the standard library keeps integers of any size."""
    try:
        return _encoder.encode(value).encode()
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidRequestError(f"the request cannot be written as JSON: {error}") from error


def from_json(text: str | bytes) -> Any:
    """Decode JSON that `to_json` can write again, or raise ValueError."""
    try:
        value = json.loads(text)
        to_json(value)
    except (InvalidRequestError, RecursionError) as error:
        raise ValueError("it holds NaN, a lone surrogate or too many levels") from error
    return value


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _unwrap_function(cls, fields: Any) -> Any:
        """OpenAI nests a tool, or a call to one, under `function`."""
        if isinstance(fields, dict) and isinstance(fields.get("function"), dict):
            fields = fields | fields["function"]
            if isinstance(fields.get("arguments"), str):
                fields["arguments"] = from_json(fields["arguments"] or "{}")
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class StepTool(_Part):
    """A tool in MCP's, OpenAI's or Anthropic's shape."""

    name: Name
    description: str = ""
    parameters: dict[str, Any] = Field(
        default={}, validation_alias=AliasChoices("parameters", "inputSchema", "input_schema")
    )


class ToolCall(_Part):
    id: str = ""
    name: str
    arguments: dict[str, Any] = {}


class Message(_Part):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""


class AgentStepRequest(BaseModel):
    """Raises `InvalidRequestError` when a field is wrong. Tools and messages may be plain dicts."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    prompt: str = ""
    """The user's latest message. It may be empty when `messages` ends the conversation."""
    system_prompt: str | None = None
    messages: Sequence[Message] = Field(default=(), max_length=MAX_MESSAGES)
    tools_schema: Sequence[StepTool] = Field(
        default=(), max_length=MAX_TOOLS, validation_alias=AliasChoices("tools_schema", "tools")
    )
    require_tool_call: bool = False
    require_json_schema: dict[str, Any] | None = Field(
        default=None, validation_alias=AliasChoices("require_json_schema", "schema")
    )
    max_tokens: int | None = Field(default=None, ge=1, le=10_000_000)
    temperature: float | None = Field(default=None, ge=0, le=2)
    latency_sla_ms: Positive | None = None
    """A limit on the time spent waiting for providers, over all hops."""
    max_cost_usd: float | None = Field(default=None, ge=0, le=1e9)
    """A limit on the cost of all hops."""
    min_confidence: float | None = Field(default=None, ge=0, le=1)
    tier: Tier | None = None
    """Start here, whatever the complexity score."""
    use_cache: bool = True
    tenant_id: Name = "default"
    workflow_id: Name = "default"
    step_id: str = Field(default="", max_length=256)

    def __init__(self, /, prompt: str = "", **fields: Any) -> None:
        given = {name: value for name, value in fields.items() if value is not None}
        try:
            super().__init__(prompt=prompt, **given)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"])) or "request"
            raise InvalidRequestError(f"{place[:200]}: {first['msg']}") from None

    @model_validator(mode="after")
    def _is_answerable(self) -> Self:
        if not self.prompt.strip() and not any(m.role != "system" for m in self.messages):
            raise ValueError("`prompt` is empty")
        if self.require_tool_call and not self.tools_schema:
            raise ValueError("`require_tool_call` needs `tools_schema`")
        if len({tool.name for tool in self.tools_schema}) < len(self.tools_schema):
            raise ValueError("two tools in `tools_schema` have the same name")
        return self

    def context(self) -> bytes:
        """Everything that the model reads, apart from the prompt."""
        messages = [message.model_dump() for message in self.messages]
        tools = [[tool.name, tool.description, tool.parameters] for tool in self.tools_schema]
        return to_json([self.system_prompt, messages, tools, self.require_json_schema])
