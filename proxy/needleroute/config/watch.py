"""Notices edits to the config file while the proxy runs."""

import asyncio
import logging
from collections.abc import AsyncIterator
from pathlib import Path

from needleroute.config.errors import ConfigError
from needleroute.config.loader import find_config, load_config
from needleroute.config.root import Config

logger = logging.getLogger(__name__)


async def watch_config(
    path: Path | None, current: Config, interval_s: float = 0.5
) -> AsyncIterator[Config]:
    """Yield the config after each edit that changes it. A broken edit is logged and skipped.

    `path` is what was given to `load_config`. A file is read once it has stopped changing,
    since half of a file can be valid YAML that lacks its exclusions.
    """
    path = find_config(path)
    previous = _signature(path)
    loaded: object = None if previous is None else object()  # It may have changed since start-up.
    while True:
        await asyncio.sleep(interval_s)
        signature = _signature(path)
        settled, previous = signature == previous, signature
        if not settled or signature == loaded:
            continue
        loaded = signature
        if signature and not signature[1] and current != Config():  # A save that failed half-way.
            logger.error("keeping the previous config: %s is empty", path)
            continue
        try:
            config = await asyncio.to_thread(load_config, path)
        except ConfigError as error:
            logger.error("keeping the previous config: %s", error)
            continue
        if config != current and _signature(path) == signature:
            logger.info("applying the edited config %s", path)
            current = config
            yield config


def _signature(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
