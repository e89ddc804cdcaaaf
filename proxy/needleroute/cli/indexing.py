"""Builds a router over the servers' tools, showing progress."""

from collections.abc import Sequence

from tqdm import tqdm

from needleroute.config import Config
from needleroute.inventory import Server
from needleroute.routing.router import Router


def indexed_router(
    config: Config, servers: Sequence[Server], *, always_show_progress: bool = False
) -> Router:
    """Return once every tool is indexed. By default the bar appears only if that is slow."""
    router = Router(config=config)
    for server in servers:
        router.set_tools(server.name, server.tools)

    total = sum(len(server.tools) for server in servers)
    delay = 0 if always_show_progress else 2
    with tqdm(total=total, desc="Indexing", unit=" tools", delay=delay, disable=not total) as bar:

        def show(done: int, _: int) -> None:
            bar.update(done - bar.n)

        router.wait(progress=show)
    return router
