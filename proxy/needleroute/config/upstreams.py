"""Settings for upstream servers and for serving clients."""

from typing import Literal

from needleroute.config.section import Section


class UpstreamConfig(Section):
    name: str
    transport: Literal["stdio", "http", "sse"] | None = None
    """Unset means stdio with `command` and streamable HTTP with `url`."""
    command: tuple[str, ...] = ()
    """The program and its arguments."""
    env: dict[str, str] = {}
    inherit_env: tuple[str, ...] = ()
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False


class ServerConfig(Section):
    pass
