"""A modern request repeats parts of its body as headers, for gateways. The two must agree."""

import asyncio
import base64
from collections.abc import Mapping
from importlib import import_module

from needleroute.policy.tool import Tool
from needleroute.server.http.messages import Headers, HttpError
from needleroute.wire import protocol
from needleroute.wire.codec import encode
from needleroute.wire.protocol import Json, RpcError, object_at

VERSION_HEADER = "mcp-protocol-version"
_NAME_FIELDS = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}


async def check_headers(headers: Headers, message: Json, listed: Mapping[str, Tool]) -> None:
    def refusal(code: int, text: str) -> HttpError:
        return HttpError(400, RpcError.of(code, text), message["id"])

    method, params = message["method"], object_at(message, "params")
    meta = object_at(params, "_meta")
    if protocol.VERSION_KEY not in meta or not isinstance(
        meta.get(protocol.CAPABILITIES_KEY), dict
    ):
        needed = f"{protocol.VERSION_KEY} and {protocol.CAPABILITIES_KEY}"
        raise refusal(protocol.INVALID_PARAMS, f"params._meta needs {needed}")
    expected = {VERSION_HEADER: meta[protocol.VERSION_KEY], "mcp-method": method}
    if (name := params.get(_NAME_FIELDS.get(method, ""))) is not None:
        expected["mcp-name"] = name
    for header, value in expected.items():
        sent = headers.get(header)
        if sent != value and not (header == "mcp-name" and sent == _wrapped(value)):
            raise refusal(protocol.HEADER_MISMATCH, f"The {header} header does not match the body")

    tool = listed.get(str(name)) if method == "tools/call" else None
    if tool and b'"x-mcp-header"' in encode(tool.input_schema):
        # Few tools mirror arguments, and only they are worth the SDK's import time.
        inbound = await asyncio.to_thread(import_module, "mcp.shared.inbound")
        arguments = object_at(params, "arguments")
        if fault := inbound.validate_mcp_param_headers(tool.input_schema, arguments, headers):
            raise refusal(fault.code, fault.message)


def _wrapped(value: object) -> str:
    """The form of a value that is not plain ASCII."""
    return f"=?base64?{base64.b64encode(str(value).encode(errors='replace')).decode()}?="
