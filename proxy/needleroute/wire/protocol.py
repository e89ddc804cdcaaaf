"""The vocabulary of both protocol eras: legacy opens with `initialize`, modern is stateless."""

from functools import cache
from typing import Any

Json = dict[str, Any]
RequestId = int | str

LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
LEGACY_RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG_MESSAGE = "notifications/message"
RESOURCE_UPDATED = "notifications/resources/updated"
ROOTS_CHANGED = "notifications/roots/list_changed"
LIST_CHANGED = {
    kind: f"notifications/{kind}/list_changed" for kind in ("tools", "prompts", "resources")
}

QUESTION_CAPABILITIES = {
    "elicitation/create": "elicitation",
    "sampling/createMessage": "sampling",
    "roots/list": "roots",
}
"""What a server may ask of a client, and the capability that each question needs."""


class RpcError(Exception):
    """A JSON-RPC error. `error` is the wire object, whole, so that it can be passed on as it is."""

    def __init__(self, error: Json) -> None:
        super().__init__(error.get("message"))
        self.error = error

    @classmethod
    def of(cls, code: int, message: str, data: object = None) -> "RpcError":
        error: Json = {"code": code, "message": message}
        return cls(error if data is None else {**error, "data": data})

    @property
    def code(self) -> object:
        return self.error.get("code")


def request(request_id: RequestId, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json | None = None) -> Json:
    message: Json = {"jsonrpc": "2.0", "method": method}
    return {**message, "params": params} if params else message


def response(request_id: RequestId | None, outcome: Json | RpcError) -> Json:
    if isinstance(outcome, RpcError):
        return {"jsonrpc": "2.0", "id": request_id, "error": outcome.error}
    return {"jsonrpc": "2.0", "id": request_id, "result": outcome}


def outcome_of(message: Json) -> Json | RpcError:
    """The inverse of `response`."""
    if isinstance(error := message.get("error"), dict):
        return RpcError(error)
    if isinstance(result := message.get("result"), dict):
        return result
    return RpcError.of(INTERNAL_ERROR, "The answer holds neither a result object nor an error")


def object_at(parent: Json, key: str) -> Json:
    """Read an optional object from a peer, treating anything else as an empty one."""
    value = parent.get(key)
    return value if isinstance(value, dict) else {}


def id_at(parent: Json, key: str) -> RequestId | None:
    value = parent.get(key)
    return value if type(value) in (int, str) else None


@cache
def implementation() -> Json:
    from importlib.metadata import version

    return {"name": "needleroute", "title": "NeedleRoute", "version": version("needleroute")}
