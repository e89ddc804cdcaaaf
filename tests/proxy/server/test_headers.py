"""Our check of a modern request's headers gives the SDK's verdict."""

import itertools
from types import SimpleNamespace

import pytest
from mcp.shared import inbound

from needleroute.server.http.headers import check_headers
from needleroute.server.http.messages import HttpError
from needleroute.wire.protocol import CAPABILITIES_KEY, MODERN_VERSION, VERSION_KEY

pytestmark = pytest.mark.anyio

META = {VERSION_KEY: MODERN_VERSION, CAPABILITIES_KEY: {}}


async def verdict(headers, message, listed=None):
    try:
        await check_headers(headers, message, listed or {})
    except HttpError as error:
        return error.body["error"]["code"]
    return None


async def test_routing_headers():
    names = ["plain", "Zürich", " padded "]
    cases = itertools.product(
        [META, {VERSION_KEY: MODERN_VERSION}, {}],
        ["tools/call", "resources/read", "tools/list"],
        names,
        [MODERN_VERSION, "2025-11-25", None],
        ["tools/call", "resources/read", "tools/list", None],
        [*map(inbound.encode_header_value, names), "=?base64?cGxhaW4=?=", None],
    )
    for meta, method, name, *sent in cases:
        message = {"id": 1, "method": method, "params": {"name": name, "uri": name, "_meta": meta}}
        pairs = zip(("mcp-protocol-version", "mcp-method", "mcp-name"), sent, strict=True)
        headers = {header: value for header, value in pairs if value}
        expected = inbound.classify_inbound_request(message, headers=headers)
        assert await verdict(headers, message) == getattr(expected, "code", None)


@pytest.mark.parametrize(("region", "code"), [("eu", None), ("us", -32020)])
async def test_a_mirrored_argument_must_match(region, code):
    schema = {"properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    params = {"name": "t", "arguments": {"region": "eu"}, "_meta": META}
    headers = {"mcp-protocol-version": MODERN_VERSION, "mcp-method": "tools/call", "mcp-name": "t"}
    message = {"id": 1, "method": "tools/call", "params": params}
    listed = {"t": SimpleNamespace(input_schema=schema)}
    assert await verdict({**headers, "mcp-param-region": region}, message, listed) == code
