"""Amazon Bedrock's Converse API, through boto3."""

import os
import threading
from contextvars import ContextVar
from functools import cached_property
from typing import Any

import boto3
from botocore import exceptions
from botocore.config import Config

from needleroute.cascade.providers.base import (
    Answer,
    Call,
    ProviderError,
    Tokens,
    failure_for_status,
)
from needleroute.cascade.providers.http import CONNECT_TIMEOUT_S, POOL_SIZE, wait_hint
from needleroute.cascade.providers.turns import STOPS, Block, turns
from needleroute.cascade.request import Message, StepTool, ToolCall, from_json, to_json
from needleroute.config.cascade import DEFAULT_MODELS, ProviderConfig

DEFAULT_REGION = "us-east-1"
PROFILE_PREFIXES = {"us-gov-": "us-gov", "us-": "us", "eu-": "eu"}

_read_timeout: ContextVar[float] = ContextVar("read_timeout")


class Client:
    has_json_mode = False

    def __init__(self, config: ProviderConfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._client: Any = None

    @cached_property
    def region(self) -> str:
        try:
            region = self._config.region or os.environ.get("AWS_REGION")
            return region or boto3.Session().region_name or DEFAULT_REGION
        except exceptions.BotoCoreError:  # `prepare` reports a broken profile.
            return DEFAULT_REGION

    @cached_property
    def model(self) -> str:
        """Bedrock serves Claude on demand only through an inference profile."""
        model = self._config.model or DEFAULT_MODELS["bedrock"]
        if not model.startswith("anthropic."):
            return model
        own = (name for start, name in PROFILE_PREFIXES.items() if self.region.startswith(start))
        return f"{next(own, 'global')}.{model}"

    def prepare(self) -> None:
        with self._lock:
            if self._client is None:
                try:
                    self._client = self._connect()
                except (exceptions.BotoCoreError, ValueError) as error:
                    raise ProviderError("misconfigured", str(error)) from error

    def complete(self, call: Call) -> Answer:
        _read_timeout.set(call.timeout_s)
        try:
            return _answer(self._client.converse(modelId=self.model, **_request(call)))
        except exceptions.ClientError as error:
            raise _refusal(error.response) from error
        except exceptions.ReadTimeoutError as error:
            raise ProviderError("timeout", f"timed out after {call.timeout_s:.3g} s") from error
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            raise ProviderError("unreachable", str(error)) from error
        except exceptions.ParamValidationError as error:
            raise ProviderError("bad_request", str(error)) from error
        except exceptions.BotoCoreError as error:
            raise ProviderError("misconfigured", str(error)) from error
        except Exception as error:  # botocore's parser fails in many ways on a foreign reply.
            raise ProviderError("bad_response", "the reply is not in Converse's form") from error

    def close(self) -> None:
        if self._client is not None:
            self._client.close()

    def _connect(self) -> Any:
        session = boto3.Session(region_name=self.region)
        # A client keeps the credentials that it was made with, so make none until there are some.
        if not os.environ.get("AWS_BEARER_TOKEN_BEDROCK") and session.get_credentials() is None:
            raise ProviderError("misconfigured", "no AWS credentials were found")
        config = Config(
            retries={"total_max_attempts": 1, "mode": "standard"},
            connect_timeout=min(CONNECT_TIMEOUT_S, self._config.timeout_s),
            max_pool_connections=POOL_SIZE,
        )
        client = session.client(
            "bedrock-runtime", endpoint_url=self._config.base_url, config=config
        )
        client.meta.events.register("before-call.bedrock-runtime.Converse", _set_read_timeout)
        return client


def _set_read_timeout(context: dict[str, Any], **_: Any) -> None:
    context["read_timeout"] = _read_timeout.get()


def _request(call: Call) -> dict[str, Any]:
    request: dict[str, Any] = {
        "messages": turns(call.messages, _blocks),
        "inferenceConfig": {"maxTokens": call.max_tokens},
    }
    if call.temperature is not None:
        request["inferenceConfig"]["temperature"] = call.temperature
    if call.system:
        request["system"] = [{"text": call.system}]
    if call.tools:
        request["toolConfig"] = {"tools": list(map(_tool, call.tools))}
    if call.must_call_tool:
        request["toolConfig"]["toolChoice"] = {"any": {}}
    return request


def _tool(tool: StepTool) -> Block:
    described = {"description": tool.description} if tool.description.strip() else {}
    return {"toolSpec": {"name": tool.name, "inputSchema": {"json": tool.parameters}, **described}}


def _blocks(message: Message) -> list[Block]:
    text: list[Block] = [{"text": message.content}] if message.content else []
    if message.role == "tool":
        return [{"toolResult": {"toolUseId": message.tool_call_id, "content": text}}]
    return text + [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}}
        for call in message.tool_calls
    ]


def _answer(response: Any) -> Answer:
    stop = STOPS.get(response["stopReason"], "complete")
    # The round trip refuses what JSON cannot carry, such as NaN.
    blocks = response.get("output", {}).get("message", {}).get("content", ())
    blocks = from_json(to_json([b for b in blocks if "text" in b or "toolUse" in b]))
    uses = [block["toolUse"] for block in blocks if "toolUse" in block]
    if not all(isinstance(use.get("input"), dict) for use in uses):
        uses, stop = [], "malformed" if stop == "complete" else stop
    return Answer(
        text="".join(block.get("text", "") for block in blocks),
        tool_calls=tuple(
            ToolCall(id=use["toolUseId"], name=use["name"], arguments=use["input"]) for use in uses
        ),
        stop=stop,
        tokens=_tokens(response["usage"]) if response.get("usage") else None,
    )


def _tokens(usage: dict[str, int]) -> Tokens:
    read, written = usage.get("cacheReadInputTokens", 0), usage.get("cacheWriteInputTokens", 0)
    return Tokens.reported(
        usage["inputTokens"] + read + written, usage["outputTokens"], read, written
    )


def _refusal(response: dict[str, Any]) -> ProviderError:
    error, metadata = response["Error"], response["ResponseMetadata"]
    return ProviderError(
        failure_for_status(metadata["HTTPStatusCode"]),
        f"{error.get('Code')}: {error.get('Message')}",
        wait_hint(metadata["HTTPHeaders"]),
    )
