"""Who may use the HTTP server: Host and Origin checks, and bearer tokens."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from needleroute.config.upstreams import ServerConfig
from needleroute.server.http.messages import Headers, HttpError


@lru_cache(maxsize=256)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_site(headers: Headers, config: ServerConfig, *, local: bool) -> None:
    """Refuse requests that a web page made, by DNS rebinding or across origins.

    Off loopback the server cannot know its own names, and tokens already stop rebinding, so there
    Host is checked only against a list that the config gives.
    """
    host = _host_name(f"//{headers.get('host', '')}")
    is_allowed = is_loopback(host) or any(
        host == _host_name(f"//{h}") for h in config.allowed_hosts
    )
    if not is_allowed and (local or config.allowed_hosts):
        raise HttpError(421, "This Host is not allowed; list it under server.allowed_hosts")
    origin = headers.get("origin")
    if not (origin is None or origin in config.allowed_origins or is_loopback(_host_name(origin))):
        raise HttpError(403, "This Origin is not allowed; list it under server.allowed_origins")


def authenticate(headers: Headers, config: ServerConfig, *, local: bool) -> str:
    """Return the token's tenant. Where no token is needed, all clients are one tenant."""
    if local and not config.tokens:
        return "default"
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offered = token.strip().encode("latin-1")
    for entry in config.tokens if scheme.lower() == "bearer" else ():
        if hmac.compare_digest(offered, entry.token.encode()):
            return entry.tenant
    raise HttpError(401, "A valid bearer token is needed", headers={"www-authenticate": "Bearer"})


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
