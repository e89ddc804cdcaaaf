"""The stdio framing: one message on each line."""

from collections.abc import Iterator

from needleroute.wire.codec import EDGE_BYTES, UnreadableMessageError, decode, too_large
from needleroute.wire.protocol import Json


class LineReader:
    """Cuts a byte stream into messages. Of an oversized line it keeps only the edges."""

    def __init__(self, limit_mb: int) -> None:
        self._limit_mb = limit_mb
        self._limit = limit_mb << 20
        self._partial = bytearray()
        self._oversized = False

    def feed(self, data: bytes) -> Iterator[Json | UnreadableMessageError]:
        *lines, rest = data.split(b"\n")
        for line in lines:
            if self._partial:
                self._keep(line)
                line = bytes(self._partial)
                self._partial.clear()
            if self._oversized or len(line) > self._limit:
                self._oversized = False
                yield too_large(self._limit_mb, line, line)
            elif line and not line.isspace():
                try:
                    yield decode(line)
                except UnreadableMessageError as error:
                    yield error
        if rest:
            self._keep(rest)

    def _keep(self, data: bytes) -> None:
        self._partial += data
        if self._oversized or len(self._partial) > self._limit:
            self._oversized = True
            del self._partial[EDGE_BYTES:-EDGE_BYTES]
