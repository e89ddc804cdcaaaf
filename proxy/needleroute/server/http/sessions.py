"""The sessions of legacy HTTP clients."""

import os
from collections import OrderedDict, defaultdict
from collections.abc import Callable

from needleroute.server.client import Client
from needleroute.server.http.messages import HttpError

MAX_SESSIONS = 10_000
"""For each tenant. Many clients never end theirs, so the longest unused makes room."""


class Sessions:
    def __init__(self, on_end: Callable[[Client], None]) -> None:
        self._on_end = on_end
        self._by_tenant: defaultdict[str, OrderedDict[str, Client]] = defaultdict(OrderedDict)

    def open(self, tenant: str) -> str:
        sessions = self._by_tenant[tenant]
        if len(sessions) >= MAX_SESSIONS:
            idle = (key for key, c in sessions.items() if not c.exchanges and not c.channel)
            self.end(tenant, next(idle, next(iter(sessions))))
        session_id = os.urandom(16).hex()
        sessions[session_id] = Client(tenant=tenant)
        return session_id

    def find(self, tenant: str, session_id: str) -> Client:
        sessions = self._by_tenant[tenant]
        if not session_id:
            raise HttpError(400, "Mcp-Session-Id is missing; send initialize first")
        if session_id not in sessions:
            raise HttpError(404, "Session not found; send initialize again")
        sessions.move_to_end(session_id)
        return sessions[session_id]

    def end(self, tenant: str, session_id: str) -> None:
        client = self.find(tenant, session_id)
        del self._by_tenant[tenant][session_id]
        self._on_end(client)
        if client.channel:
            client.channel.abandon()

    def end_all(self) -> None:
        for tenant, sessions in self._by_tenant.items():
            for session_id in list(sessions):
                self.end(tenant, session_id)
