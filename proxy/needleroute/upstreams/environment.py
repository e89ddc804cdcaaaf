"""The environment of a server's process: enough to run, and no secret that was not named."""

import os
import re
from fnmatch import fnmatchcase

from needleroute.config.upstreams import UpstreamConfig
from needleroute.logs import redact

_POSIX = "PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* XDG_* TMPDIR SSH_AUTH_SOCK"
_WINDOWS = (
    "APPDATA COMSPEC HOMEDRIVE HOMEPATH LOCALAPPDATA PATHEXT PROCESSOR_ARCHITECTURE PROGRAMDATA "
    "PROGRAMFILES SYSTEMDRIVE SYSTEMROOT TEMP TMP USERNAME USERPROFILE WINDIR"
)
_PROXIES = "HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY"
_CERTIFICATES = "SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS"
BASE_VARIABLES = tuple(f"{_POSIX} {_WINDOWS} {_PROXIES} {_PROXIES.lower()} {_CERTIFICATES}".split())

_SECRET_OPTION = re.compile(r"-.*(key|token|secret|password|auth|header)", re.IGNORECASE)
_MIN_SECRET_LENGTH = 8


def child_environment(config: UpstreamConfig) -> dict[str, str]:
    return _inherit(BASE_VARIABLES + config.inherit_env) | config.env


def hide_secrets(text: str, config: UpstreamConfig) -> str:
    """Take what we gave a server out of text that came back from it."""
    given = _inherit(config.inherit_env) | config.env | config.headers
    secrets = {*given.values(), *(value.rpartition(" ")[2] for value in config.headers.values())}
    for option, following in zip(config.command, (*config.command[1:], ""), strict=False):
        name, _, value = option.partition("=")
        if _SECRET_OPTION.match(name):
            secrets.add(value or following)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return redact(text)


def _inherit(patterns: tuple[str, ...]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if any(fnmatchcase(name, pattern) for pattern in patterns)
    }
