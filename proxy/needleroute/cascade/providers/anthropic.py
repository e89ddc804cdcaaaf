"""Anthropic's Messages API."""

from typing import Any

from needleroute.cascade.providers.base import Answer, Call, Tokens
from needleroute.cascade.providers.credentials import api_key
from needleroute.cascade.providers.http import JsonEndpoint
from needleroute.cascade.providers.turns import STOPS, Block, turns
from needleroute.cascade.request import Message, ToolCall
from needleroute.config.cascade import ProviderConfig

API_VERSION = "2023-06-01"


class Client:
    has_json_mode = False

    def __init__(self, config: ProviderConfig) -> None:
        self.model = config.model
        self._config = config
        self._http = JsonEndpoint(config, "/v1/messages")

    def prepare(self) -> None:
        pass

    def complete(self, call: Call) -> Answer:
        body: dict[str, Any] = {
            "model": self.model,
            "max_tokens": call.max_tokens,
            "messages": turns(call.messages, _blocks),
        }
        if call.system:
            body["system"] = call.system
        if call.temperature is not None:
            body["temperature"] = call.temperature
        if call.tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in call.tools
            ]
        if call.must_call_tool:
            body["tool_choice"] = {"type": "any"}
        headers = {"anthropic-version": API_VERSION}
        if key := api_key(self._config):
            headers["x-api-key"] = key
        return self._http.post(body, headers, call.timeout_s, _answer)

    def close(self) -> None:
        self._http.close()


def _blocks(message: Message) -> list[Block]:
    if message.role == "tool":
        result = {"tool_use_id": message.tool_call_id, "content": message.content}
        return [{"type": "tool_result", **result}]
    text: list[Block] = [{"type": "text", "text": message.content}] if message.content else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in message.tool_calls
    ]


def _answer(payload: Any) -> Answer:
    blocks = payload["content"]
    return Answer(
        text="".join(block["text"] for block in blocks if block["type"] == "text"),
        tool_calls=tuple(
            ToolCall(id=block["id"], name=block["name"], arguments=block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ),
        stop=STOPS.get(payload.get("stop_reason"), "complete"),
        tokens=_tokens(payload["usage"]) if payload.get("usage") else None,
    )


def _tokens(usage: dict[str, Any]) -> Tokens:
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return Tokens.reported(
        usage["input_tokens"] + read + written, usage["output_tokens"], read, written
    )
