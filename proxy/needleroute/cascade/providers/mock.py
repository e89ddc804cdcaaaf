"""A provider that calls no model. It picks the first tool and fills schemas with placeholders."""

from typing import Any

from needleroute.cascade.providers.base import Answer, Call, Tokens
from needleroute.cascade.request import ToolCall, to_json
from needleroute.config.cascade import ProviderConfig

_PLACEHOLDERS = {"integer": 1, "number": 1, "boolean": False, "array": [], "null": None}


class Client:
    has_json_mode = True
    model = "mock"

    def __init__(self, config: ProviderConfig) -> None:
        pass

    def prepare(self) -> None:
        pass

    def complete(self, call: Call) -> Answer:
        if call.tools:
            tool = call.tools[0]
            use = ToolCall(id="mock", name=tool.name, arguments=placeholder(tool.parameters))
            return Answer(tool_calls=(use,), tokens=Tokens())
        if call.json_schema is not None:
            return Answer(text=to_json(placeholder(call.json_schema)).decode(), tokens=Tokens())
        return Answer(text="This is a mock answer. No model was called.", tokens=Tokens())

    def close(self) -> None:
        pass


def placeholder(schema: Any) -> Any:
    """A value of the schema's shape. It may still break a pattern or a range."""
    match schema:
        case {"const": value} | {"enum": [value, *_]}:
            return value
        case {"type": "object"}:
            properties = schema.get("properties", {})
            return {name: placeholder(properties.get(name)) for name in schema.get("required", ())}
        case {"type": str(kind)} | {"type": [str(kind), *_]} if kind in _PLACEHOLDERS:
            return _PLACEHOLDERS[kind]
    return "mock"
