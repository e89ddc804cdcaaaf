"""A scripted reply, and its form in each provider's API."""

import json
from dataclasses import dataclass, field
from typing import Any

from needleroute.cascade.providers.mock import placeholder

BEDROCK_ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    408: "ModelTimeoutException",
    424: "ModelErrorException",
    429: "ThrottlingException",
    500: "InternalServerException",
    503: "ServiceUnavailableException",
}


@dataclass(frozen=True)
class Received:
    dialect: str
    model: str
    headers: dict[str, str]
    body: dict[str, Any]

    @property
    def tools(self) -> dict[str, Any]:
        """The schema of each tool that was offered, by its name."""
        if self.dialect == "bedrock":
            specs = [tool["toolSpec"] for tool in self.body.get("toolConfig", {}).get("tools", ())]
            return {spec["name"]: spec["inputSchema"]["json"] for spec in specs}
        specs = [tool.get("function", tool) for tool in self.body.get("tools", ())]
        return {spec["name"]: spec.get("parameters") or spec["input_schema"] for spec in specs}


@dataclass(frozen=True)
class Reply:
    """With neither `text` nor `tool`, the reply is a valid placeholder for what was asked."""

    text: str | None = None
    tool: str | None = None
    arguments: Any = field(default_factory=dict)
    stop: str | None = None
    """In the dialect's own words."""
    logprob: float | None = None
    tokens: tuple[int, int] | None = None
    """Input and output. Unset means one for every four bytes."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None
    """Sent as it is, in place of all the above."""
    delay_s: float = 0


def render(reply: Reply, request: Received) -> tuple[dict[str, str], bytes]:
    """Return the headers and the body."""
    headers = {"content-type": "application/json"}
    if reply.status == 200:
        payload = _success(reply, request)
    elif request.dialect == "bedrock":
        headers["x-amzn-ErrorType"] = BEDROCK_ERRORS.get(reply.status, "UnknownException")
        payload = {"message": reply.text or "scripted failure"}
    else:
        payload = {"error": {"message": reply.text or "scripted failure"}}
    body = json.dumps(payload).encode() if reply.body is None else reply.body
    return headers | reply.headers, body


def _success(reply: Reply, request: Received) -> dict[str, Any]:
    text, tool, arguments = reply.text, reply.tool, reply.arguments
    if text is None and tool is None:
        if request.tools:
            tool, schema = next(iter(request.tools.items()))
            arguments = placeholder(schema)
        elif "response_format" in request.body:
            text = json.dumps(placeholder(request.body["response_format"]["json_schema"]["schema"]))
        else:
            text = "A scripted answer."
    sizes = len(json.dumps(request.body)), len(text or json.dumps(arguments))
    read, written = reply.tokens or (sizes[0] // 4, sizes[1] // 4 + 1)
    stop = reply.stop or ("tool_use" if tool else "end_turn")
    blocks: list[dict[str, Any]] = [{"text": text}] if text else []
    if request.dialect == "bedrock":
        if tool:
            blocks.append({"toolUse": {"toolUseId": "call_1", "name": tool, "input": arguments}})
        return {
            "output": {"message": {"role": "assistant", "content": blocks}},
            "stopReason": stop,
            "usage": {"inputTokens": read, "outputTokens": written, "totalTokens": read + written},
        }
    if request.dialect == "anthropic":
        blocks = [{"type": "text", **block} for block in blocks]
        if tool:
            blocks.append({"type": "tool_use", "id": "call_1", "name": tool, "input": arguments})
        usage = {"input_tokens": read, "output_tokens": written}
        return {"role": "assistant", "content": blocks, "stop_reason": stop, "usage": usage}
    message: dict[str, Any] = {"role": "assistant", "content": text}
    if tool:
        spelled = arguments if isinstance(arguments, str) else json.dumps(arguments)
        function = {"name": tool, "arguments": spelled}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    choice = {"index": 0, "message": message, "finish_reason": reply.stop or "stop"}
    if reply.logprob is not None and request.body.get("logprobs"):
        choice["logprobs"] = {"content": [{"token": text, "logprob": reply.logprob}]}
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    head = {"id": "scripted", "object": "chat.completion", "created": 0, "model": request.model}
    return {**head, "choices": [choice], "usage": usage}
