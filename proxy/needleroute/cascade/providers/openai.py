"""Chat completions, as OpenAI, Ollama, llama.cpp, Gemini and OpenRouter speak them."""

import math
import uuid
from typing import Any

from needleroute.cascade.providers.base import Answer, Call, Stop, Tokens
from needleroute.cascade.providers.credentials import api_key
from needleroute.cascade.providers.http import JsonEndpoint
from needleroute.cascade.request import Message, ToolCall, to_json
from needleroute.config.cascade import ProviderConfig

STOPS: dict[str, Stop] = {"length": "truncated", "content_filter": "refused", "error": "malformed"}


class Client:
    has_json_mode = True

    def __init__(self, config: ProviderConfig) -> None:
        self.model = config.model
        self._config = config
        self._http = JsonEndpoint(config, "/chat/completions")
        is_openai = self._http.host.endswith((".openai.com", ".azure.com"))
        usual_field = "max_completion_tokens" if is_openai else "max_tokens"
        self._limit_field = config.limit_field or usual_field
        self._has_logprobs = self._http.is_local if config.logprobs is None else config.logprobs

    def prepare(self) -> None:
        pass

    def complete(self, call: Call) -> Answer:
        messages = [{"role": "system", "content": call.system}] if call.system else []
        messages += map(_message, call.messages)
        body = {"model": self.model, "messages": messages, self._limit_field: call.max_tokens}
        if call.temperature is not None:
            body["temperature"] = call.temperature
        if call.tools:
            body["tools"] = [{"type": "function", "function": t.model_dump()} for t in call.tools]
        if call.must_call_tool:
            body["tool_choice"] = "required"
        if call.json_schema is not None:
            named = {"name": "answer", "schema": call.json_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        if call.wants_confidence and self._has_logprobs:
            body["logprobs"] = True
        key = api_key(self._config)
        headers = {"authorization": f"Bearer {key}"} if key else {}
        return self._http.post(body, headers, call.timeout_s, _answer)

    def close(self) -> None:
        self._http.close()


def _message(message: Message) -> dict[str, Any]:
    wire: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        wire["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        wire["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": to_json(call.arguments).decode()},
            }
            for call in message.tool_calls
        ]
    return wire


def _answer(payload: Any) -> Answer:
    choice = payload["choices"][0]
    message = choice["message"]
    stop = STOPS.get(choice.get("finish_reason"), "complete")
    if message.get("refusal"):
        stop = "refused"
    try:
        calls = tuple(map(_tool_call, message.get("tool_calls") or ()))
    except ValueError:  # The arguments are a JSON string, which the model may have broken.
        calls, stop = (), "malformed" if stop == "complete" else stop
    content = message.get("content") or ""
    if not isinstance(content, str):
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return Answer(
        text=content,
        tool_calls=calls,
        stop=stop,
        tokens=_tokens(payload.get("usage")),
        confidence=_confidence((choice.get("logprobs") or {}).get("content")),
    )


def _tool_call(wire: dict[str, Any]) -> ToolCall:
    return ToolCall.model_validate(wire | {"id": wire.get("id") or f"call_{uuid.uuid4().hex[:12]}"})


def _tokens(usage: dict[str, Any] | None) -> Tokens | None:
    if not usage or not usage.get("prompt_tokens"):
        return None
    prompt = usage["prompt_tokens"]
    # Gemini bills its thinking as output, yet counts it only in the total.
    output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    return Tokens.reported(prompt, output, min(cached, prompt))


def _confidence(tokens: list[dict[str, Any]] | None) -> float | None:
    logprobs = [token["logprob"] for token in tokens or () if token.get("logprob") is not None]
    return math.exp(min(sum(logprobs) / len(logprobs), 0)) if logprobs else None
