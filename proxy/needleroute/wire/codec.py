"""Turns messages into bytes and back, keeping big integers and lone surrogates."""

import json
import re
from typing import Any

import orjson
import pydantic_core

from needleroute.wire.protocol import INVALID_REQUEST, PARSE_ERROR, Json, RequestId, RpcError

MAX_NESTING = 200  # pydantic-core's own limit.
EDGE_BYTES = 512

_ID = rb'"id"\s*:\s*(-?\d{1,30}|"[^"\\\x00-\x1f\x7f-\xff]*")'
_SMALL_FIELD = rb'"(?:jsonrpc|method)"\s*:\s*"[^"]*"'
_ID_AT_START = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s" % (_SMALL_FIELD, _ID))
_ID_AT_END = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*\Z" % (_ID, _SMALL_FIELD))
_FIRST_BIG_FIELD = re.compile(rb'"(result|error|method|params)"\s*:')


class UnreadableMessageError(Exception):
    """A message that was refused, with what its edges tell about who is waiting for it."""

    def __init__(self, code: int, reason: str, head: bytes, tail: bytes) -> None:
        super().__init__(reason)
        self.refusal = RpcError.of(code, f"The message {reason}")
        head, tail = head[:EDGE_BYTES], tail[-EDGE_BYTES:]
        found = _ID_AT_START.match(head) or _ID_AT_END.search(tail)
        self.id: RequestId | None = None
        if found:
            text = found[1].decode()
            self.id = text[1:-1] if text.startswith('"') else int(text)
        field = _FIRST_BIG_FIELD.search(head)
        self.is_response = field is not None and field[1] in (b"result", b"error")


def too_large(limit_mb: int, head: bytes, tail: bytes) -> UnreadableMessageError:
    reason = f"is larger than {limit_mb} MB (server.max_message_mb)"
    return UnreadableMessageError(INVALID_REQUEST, reason, head, tail)


def decode(data: bytes) -> Json:
    try:
        message = _parse(data)
    except RecursionError:
        reason = f"is nested more than {MAX_NESTING} levels deep"
        raise UnreadableMessageError(INVALID_REQUEST, reason, data, data) from None
    except ValueError as error:
        reason = f"is not valid JSON in UTF-8: {error}"
        raise UnreadableMessageError(PARSE_ERROR, reason, data, data) from None
    if not isinstance(message, dict):
        raise UnreadableMessageError(INVALID_REQUEST, "is not one JSON-RPC object", b"", b"")
    return message


def encode(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # An integer past 64 bits, or a lone surrogate.
        return json.dumps(value, separators=(",", ":")).encode()


def _parse(data: bytes) -> Any:
    # orjson is not used here because it rounds big integers to floats.
    try:
        return pydantic_core.from_json(data)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise RecursionError from None
    # JavaScript writes a lone surrogate whenever it cuts a string inside an emoji.
    return json.loads(data.decode("utf-8-sig"))
