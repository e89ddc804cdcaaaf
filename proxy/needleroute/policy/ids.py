"""Tool ids: `server__name`, made short, safe and unique without regard to other tools."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

MAX_ID_LENGTH = 64
_MAX_LABEL_LENGTH = 40
_UNSAFE = re.compile(r"[^A-Za-z0-9_.-]+")
_SEPARATORS = re.compile(r"[^A-Za-z0-9.-]+")


class ToolIds:
    """An id depends on its server, its name and the names of the other servers only."""

    def __init__(self, servers: Iterable[str]) -> None:
        labels = {server: _UNSAFE.sub("_", server) for server in servers}
        uses = Counter(labels.values())
        self._prefixes = {
            server: f"{label}__"
            if label == server or (uses[label] == 1 and label.strip("_"))
            else f"{_shorten(server, _MAX_LABEL_LENGTH)}__"
            for server, label in labels.items()
        }
        # `a` must not hand out ids that start with the prefix of a server called `a__b`.
        self._reserved = {
            server: tuple(p for p in self._prefixes.values() if p != own and p.startswith(own))
            for server, own in self._prefixes.items()
        }

    def __call__(self, server: str, name: str) -> str:
        prefix = self._prefixes.get(server) or f"{_UNSAFE.sub('_', server)}__"
        plain = prefix + name
        fits = len(plain) <= MAX_ID_LENGTH and not _UNSAFE.search(name)
        if fits and not plain.startswith(self._reserved.get(server, ())):
            return plain
        # The name says more than the server does, so the server gives way first.
        stem = _shorten(name, _MAX_LABEL_LENGTH + 6, salt=server)
        return f"{prefix[:-2][: MAX_ID_LENGTH - 2 - len(stem)]}__{stem}"


def _shorten(text: str, length: int, salt: str = "") -> str:
    digest = hashlib.sha256(ascii((salt, text)).encode()).hexdigest()[:8]
    readable = _SEPARATORS.sub("_", text)[: length - len(digest) - 1].strip("_")
    return f"{readable}_{digest}" if readable else digest
