"""Upstream resources. URIs stay as they are, so that links in tool results keep working."""

from collections import defaultdict
from urllib.parse import quote, unquote

from needleroute.server.audience import Notify
from needleroute.server.exchange import Exchange
from needleroute.server.merged import MergedList
from needleroute.server.readiness import Readiness
from needleroute.upstreams.errors import UpstreamError
from needleroute.upstreams.pool import Pool
from needleroute.upstreams.upstream import Upstream
from needleroute.wire import protocol
from needleroute.wire.protocol import Json, RpcError, object_at

MAX_SUBSCRIPTIONS = 10_000
_ALIAS_SCHEME = "needleroute://"

Source = tuple[Upstream, str]
"""A server, and its own URI for a resource."""


class Resources:
    def __init__(self, pool: Pool, readiness: Readiness) -> None:
        self.merged = MergedList(pool, readiness, "resources", "uri", _alias)
        self.templates = MergedList(pool, readiness, "resourceTemplates", "uriTemplate", _alias)
        self._pool = pool
        self._readiness = readiness
        self._subscriptions: defaultdict[Notify, dict[str, list[Source]]] = defaultdict(dict)

    async def read(self, exchange: Exchange) -> Json:
        uri = _uri(exchange.params.get("uri"))
        errors: list[Exception] = []
        for upstream, own_uri in await self.sources(uri):
            params = {**exchange.params, "uri": own_uri}
            try:
                result = await upstream.forward("resources/read", params, exchange)
            except (RpcError, UpstreamError) as error:
                errors.append(error)
                continue
            contents = result.get("contents")
            for content in contents if isinstance(contents, list) else ():
                if isinstance(content, dict) and content.get("uri") == own_uri:
                    content["uri"] = uri
            return result
        not_found = RpcError.of(
            protocol.LEGACY_RESOURCE_NOT_FOUND, "Resource not found", {"uri": uri}
        )
        raise errors[0] if errors else not_found

    async def sources(self, uri: str) -> list[Source]:
        """The servers that may hold a resource, likeliest first."""
        if uri.startswith(_ALIAS_SCHEME):
            server, _, own_uri = uri.removeprefix(_ALIAS_SCHEME).partition("/")
            upstream = self._pool.upstreams.get(unquote(server))
            return [(upstream, own_uri)] if upstream else []
        if uri not in self.merged.entries:
            await self._readiness.for_list("resources")
            await self._readiness.for_list("resourceTemplates")
        if entry := self.merged.entries.get(uri):
            return [(entry.upstream, uri)]
        stems = [
            (e.own_name.partition("{")[0], e.upstream) for e in self.templates.entries.values()
        ]
        stems.sort(key=lambda stem: -len(stem[0]))
        owners = [upstream for stem, upstream in stems if uri.startswith(stem)]
        # A link in a tool's result need not be in any list.
        running = [
            upstream
            for upstream in self._pool.upstreams.values()
            if upstream.state == "ready" and "resources" in upstream.listing.capabilities
        ]
        return [(upstream, uri) for upstream in dict.fromkeys(owners or running)]

    async def subscribe(self, notify: Notify, uri: object) -> None:
        uri = _uri(uri)
        sources = [
            (upstream, own_uri)
            for upstream, own_uri in await self.sources(uri)
            if object_at(upstream.listing.capabilities, "resources").get("subscribe")
        ]
        subscribed = self._subscriptions[notify]
        if len(subscribed) >= MAX_SUBSCRIPTIONS:
            message = f"A client may subscribe to at most {MAX_SUBSCRIPTIONS:,} resources"
            raise RpcError.of(protocol.INVALID_PARAMS, message)
        if uri not in subscribed:
            subscribed[uri] = sources
            for upstream, own_uri in sources:
                upstream.watches.add(own_uri)
                upstream.wake()

    def unsubscribe(self, notify: Notify, uri: object) -> None:
        for upstream, own_uri in self._subscriptions.get(notify, {}).pop(_uri(uri), ()):
            upstream.watches.remove(own_uri)

    def unsubscribe_all(self, notify: Notify) -> None:
        for uri in list(self._subscriptions.get(notify, ())):
            self.unsubscribe(notify, uri)
        self._subscriptions.pop(notify, None)

    def updated(self, upstream: Upstream, params: Json) -> None:
        own_uri = str(params.get("uri"))
        for notify, subscribed in self._subscriptions.items():
            for uri in (own_uri, _alias(upstream.name, own_uri, clashes=True)):
                if (upstream, own_uri) in subscribed.get(uri, ()):
                    notify(protocol.RESOURCE_UPDATED, {"uri": uri})


def _alias(server: str, uri: str, clashes: bool) -> str:
    """Only a URI that two servers list is rewritten."""
    return f"{_ALIAS_SCHEME}{quote(server, safe='')}/{uri}" if clashes else uri


def _uri(value: object) -> str:
    if not isinstance(value, str):
        raise RpcError.of(protocol.INVALID_PARAMS, "A resource's uri must be text")
    return value
