import json

import mcp_types
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp_types import version

from needleroute.wire import protocol
from needleroute.wire.codec import MAX_NESTING, UnreadableMessageError, decode, encode
from needleroute.wire.lines import LineReader

texts = st.text(max_size=8) | st.just("\ud83d")
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=10,
)
messages = st.dictionaries(texts, values, max_size=3)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(messages, max_size=4), st.integers(1, 40))
def test_messages_survive_however_the_stream_is_cut(sent, size):
    stream = b"".join(encode(message) + b"\r\n\n" for message in sent)
    reader = LineReader(limit_mb=1)
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    received = [message for chunk in chunks for message in reader.feed(chunk)]
    assert json.dumps(received) == json.dumps(sent)


@pytest.mark.parametrize("size", [1000, 3 << 20])
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":1,"x":"%s"}}', (7, True)),
        (b'{"result":{"x":"%s","id":1},"jsonrpc":"2.0","id":"a"}', ("a", True)),
        (b'{"method":"m","params":{"result":"%s"},"id":7}', (7, False)),
        (b'{"method":"m","params":{"x":"%s","id":1}}', (None, False)),
    ],
)
def test_an_oversized_line_is_refused_with_its_own_id(shape, expected, size):
    stream = shape % (b"x" * (2 << 20)) + b'\n{"next":1}\n'
    reader = LineReader(limit_mb=1)
    chunks = (stream[start : start + size] for start in range(0, len(stream), size))
    refusal, following = (item for chunk in chunks for item in reader.feed(chunk))
    assert (refusal.id, refusal.is_response) == expected
    assert following == {"next": 1}


def test_the_stated_nesting_limit_is_the_real_one():
    def nested(depth):
        return b'{"a":' * depth + b"1" + b"}" * depth

    assert encode(decode(nested(MAX_NESTING))) == nested(MAX_NESTING)
    with pytest.raises(UnreadableMessageError, match="nested"):
        decode(nested(MAX_NESTING + 1))


def test_our_vocabulary_is_the_sdks():
    assert protocol.LEGACY_VERSIONS == version.HANDSHAKE_PROTOCOL_VERSIONS
    assert (protocol.MODERN_VERSION,) == version.MODERN_PROTOCOL_VERSIONS
    assert protocol.VERSION_KEY == mcp_types.PROTOCOL_VERSION_META_KEY
    assert protocol.CAPABILITIES_KEY == mcp_types.CLIENT_CAPABILITIES_META_KEY
    assert protocol.CLIENT_INFO_KEY == mcp_types.CLIENT_INFO_META_KEY
    assert protocol.LOG_LEVEL_KEY == mcp_types.LOG_LEVEL_META_KEY
    assert protocol.SERVER_INFO_KEY == mcp_types.SERVER_INFO_META_KEY
    assert protocol.UNSUPPORTED_VERSION == mcp_types.UNSUPPORTED_PROTOCOL_VERSION
    assert protocol.HEADER_MISMATCH == mcp_types.HEADER_MISMATCH
    assert protocol.MISSING_CAPABILITY == mcp_types.MISSING_REQUIRED_CLIENT_CAPABILITY
