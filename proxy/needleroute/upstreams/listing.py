"""What a server offers, and its last error, as kept between runs."""

import hashlib
import logging
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from needleroute.config.upstreams import UpstreamConfig
from needleroute.home import home
from needleroute.stores.files import write_atomically
from needleroute.wire.codec import UnreadableMessageError, decode, encode
from needleroute.wire.protocol import Json

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
FRESH_SECONDS = 24 * 3600


@dataclass
class Listing:
    entries: dict[str, list[Any]] = field(default_factory=dict)
    """Its tools, prompts, resources and resourceTemplates, exactly as sent."""
    capabilities: Json = field(default_factory=dict)
    instructions: str = ""
    listed_at: float = 0
    settings: str = ""
    """A hash of the environment and headers, which can change what a server offers."""
    error: str | None = None
    needs_login: bool = False

    @property
    def tools(self) -> list[Any]:
        return self.entries.get("tools", [])

    def is_fresh_for(self, config: UpstreamConfig) -> bool:
        is_recent = time.time() - self.listed_at < FRESH_SECONDS
        return is_recent and not self.error and self.settings == settings_hash(config)


def settings_hash(config: UpstreamConfig) -> str:
    return _hash([config.env, config.inherit_env, config.headers])


def load_listing(config: UpstreamConfig) -> Listing:
    """Return the stored listing, or an empty one: the server can always be asked again."""
    try:
        stored = decode(_path(config).read_bytes())
        return Listing(**stored["listing"]) if stored["format"] == FORMAT_VERSION else Listing()
    except (OSError, UnreadableMessageError, KeyError, TypeError):
        return Listing()


def save_listing(config: UpstreamConfig, listing: Listing) -> None:
    path = _path(config)
    if _stored_format(path) > FORMAT_VERSION:
        logger.warning("%s was written by a newer NeedleRoute, and is left as it is", path)
        return
    try:
        write_atomically(path, encode({"format": FORMAT_VERSION, "listing": vars(listing)}))
    except OSError as error:
        logger.warning("cannot store the tools of %s in %s: %s", config.name, path, error.strerror)


def logins_folder() -> Path:
    return home() / "oauth"


def _stored_format(path: Path) -> int:
    """It comes first in the file, so a large catalogue need not be parsed to find it."""
    with suppress(OSError), path.open("rb") as stream:
        if found := re.match(rb'\{\s*"format":\s*(\d+)', stream.read(64)):
            return int(found[1])
    return 0


def _path(config: UpstreamConfig) -> Path:
    name = _hash([config.name, config.command, config.cwd, config.url])
    return home() / "catalogue" / f"{name}.json"


def _hash(value: object) -> str:
    return hashlib.sha256(encode(value)).hexdigest()[:24]
