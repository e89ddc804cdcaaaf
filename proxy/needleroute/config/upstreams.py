"""Settings for upstream servers and for serving clients."""

from typing import Literal, Self

from pydantic import Field, model_validator

from needleroute.config.section import Section


class OAuthConfig(Section):
    """Needed only where the authorization server does not register clients by itself."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = Field(default=None, repr=False)
    scopes: tuple[str, ...] | None = None
    redirect_uri: str | None = None
    """The loopback address that the client is registered with, including its port."""

    @model_validator(mode="after")
    def _client_has_issuer(self) -> Self:
        if self.client_id and not self.issuer:
            raise ValueError("client_id needs issuer, the URL of the server that issued it")
        return self


class UpstreamConfig(Section):
    name: str = Field(min_length=1)
    transport: Literal["stdio", "http", "sse"] | None = None
    """Unset means stdio for a `command`, SSE for a `url` that ends in /sse, and else HTTP."""
    command: tuple[str, ...] = ()
    """The program and its arguments."""
    env: dict[str, str] = Field(default={}, repr=False)
    inherit_env: tuple[str, ...] = ()
    """Names or globs of our own variables that the program may see, beside the base set."""
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    oauth: OAuthConfig = OAuthConfig()
    disabled: bool = False
    protocol: Literal["auto", "legacy", "modern"] = "auto"
    """`auto` speaks the client's era where the server can, and bridges where it cannot."""
    connect_timeout: float = Field(default=60, gt=0)
    """Seconds to start, shake hands and list the tools."""
    timeout: float = Field(default=300, gt=0)
    """Seconds that a call may go without an answer or progress."""
    lazy: bool | None = None
    """Start on first use once the tools are stored. Unset leaves it to `server.eager_servers`."""
    idle_timeout: float = Field(default=300, gt=0)
    """Seconds before an idle server stops. One that was called stops only if `stateless`."""
    stateless: bool = False
    """The server keeps nothing between calls, so it may be stopped when idle."""
    interactive: bool = True
    """The server may ask the client questions. Off, clients never take turns to call it."""

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.transport and (self.transport == "stdio") != bool(self.command):
            needed = "command" if self.transport == "stdio" else "url"
            raise ValueError(f"transport {self.transport} needs {needed}")
        return self


class TokenConfig(Section):
    token: str = Field(min_length=16, repr=False)
    tenant: str = Field(min_length=1)


class ServerConfig(Section):
    tokens: tuple[TokenConfig, ...] = ()
    """Bearer tokens for `serve --http`. Any address but loopback needs at least one."""
    allowed_hosts: tuple[str, ...] = ()
    """Host names that HTTP clients may use, beside loopback's."""
    allowed_origins: tuple[str, ...] = ()
    """Origins, such as https://app.example.com, whose requests are accepted beside loopback's."""
    eager_servers: int = Field(default=8, ge=0)
    """With more servers than this, those whose tools are stored start on first use."""
    max_message_mb: int = Field(default=64, ge=1)
    """The largest message, from a client or a server."""
    max_calls_in_flight: int = Field(default=1024, ge=1)
    """The most unanswered requests of one client, or over HTTP of one tenant."""
