"""Lets clients share a legacy server without receiving each other's questions."""

import asyncio
from collections import deque


class Turns:
    """A fair lock that any number of calls may hold together, if they belong to one party.

    A legacy server does not say which call a question belongs to. While only one client's calls
    are running, there is no doubt.
    """

    def __init__(self) -> None:
        self._party: object = None
        self._holders = 0
        self._waiting: deque[tuple[object, asyncio.Future[None]]] = deque()

    async def acquire(self, party: object) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((party, turn))
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if turn.cancelled():
                self._admit()
            else:
                self.release()
            raise

    def release(self) -> None:
        self._holders -= 1
        self._admit()

    def _admit(self) -> None:
        while self._waiting:
            party, turn = self._waiting[0]
            if not turn.cancelled():
                if self._holders and party is not self._party:
                    return
                self._party = party
                self._holders += 1
                turn.set_result(None)
            self._waiting.popleft()
