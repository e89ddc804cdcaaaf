"""Serves one client over standard input and output."""

import asyncio
import os
import socket
import stat
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from needleroute.server.client import Client
from needleroute.server.proxy import Proxy
from needleroute.wire import protocol
from needleroute.wire.codec import UnreadableMessageError, encode
from needleroute.wire.lines import LineReader
from needleroute.wire.protocol import Json

DRAIN_SECONDS = 3.0
MAX_BACKLOG_BYTES = 32 << 20
_FLUSH_SECONDS = 2.0
_CHUNK_BYTES = 1 << 16


def claim_standard_streams() -> tuple[int, int]:
    """Keep the real stdin and stdout for the protocol. A library's print goes to stderr."""
    descriptors = os.dup(0), os.dup(1)
    null = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null, 0)
    os.close(null)
    os.dup2(2, 1)
    return descriptors


async def serve_stdio(descriptors: tuple[int, int], proxy: Proxy, stop: asyncio.Event) -> None:
    """Return at the end of input, when the client closes our output, or on `stop`."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    output = _Output(stop)
    reader = _Input(proxy, Client(output), ended)
    stdin, stdout = descriptors
    copying = None
    if _is_pollable(stdout):
        await loop.connect_write_pipe(lambda: output, os.fdopen(stdout, "wb", 0))
    else:
        ours, theirs = socket.socketpair()
        copying = _in_thread(_copy_to_file, theirs, stdout)
        await loop.create_connection(lambda: output, sock=ours)
    if _is_pollable(stdin):
        output.source, _ = await loop.connect_read_pipe(lambda: reader, os.fdopen(stdin, "rb", 0))
    else:
        ours, theirs = socket.socketpair()
        _in_thread(_copy_from_file, theirs, stdin)
        output.source, _ = await loop.create_connection(lambda: reader, sock=ours)

    async def stop_after_input() -> None:
        await ended.wait()
        await proxy.dispatcher.drain(DRAIN_SECONDS)
        stop.set()

    draining = asyncio.create_task(stop_after_input())
    await stop.wait()
    draining.cancel()
    output.source.close()
    await proxy.dispatcher.drain(0)
    await output.flush()
    if copying:
        copying.join(_FLUSH_SECONDS)


class _Input(asyncio.Protocol):
    def __init__(self, proxy: Proxy, client: Client, ended: asyncio.Event) -> None:
        self._dispatcher = proxy.dispatcher
        self._client = client
        self._ended = ended
        self._reader = LineReader(proxy.config.server.max_message_mb)

    def data_received(self, data: bytes) -> None:
        client, channel = self._client, self._client.channel
        assert channel
        for item in self._reader.feed(data):
            if not isinstance(item, UnreadableMessageError):
                self._dispatcher.receive(client, item, channel)
            elif item.is_response:
                client.answered(protocol.response(item.id, item.refusal))
            else:
                channel.send(protocol.response(item.id, item.refusal))

    def eof_received(self) -> None:
        self.data_received(b"\n")

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended.set()


class _Output(asyncio.Protocol):
    """While the client is not reading, no more requests are read and notifications are dropped."""

    def __init__(self, stop: asyncio.Event) -> None:
        self.source: asyncio.ReadTransport
        self._stop = stop
        self._closed = asyncio.Event()
        self._is_backed_up = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.WriteTransport, transport)
        self._transport.set_write_buffer_limits(MAX_BACKLOG_BYTES)

    def send(self, message: Json) -> None:
        if not self._transport.is_closing() and ("id" in message or not self._is_backed_up):
            self._transport.write(encode(message) + b"\n")

    def abandon(self) -> None:
        pass

    def pause_writing(self) -> None:
        self._is_backed_up = True
        if not self.source.is_closing():
            self.source.pause_reading()

    def resume_writing(self) -> None:
        self._is_backed_up = False
        if not self.source.is_closing():
            self.source.resume_reading()

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed.set()
        self._stop.set()

    async def flush(self) -> None:
        self._transport.close()
        try:
            await asyncio.wait_for(self._closed.wait(), _FLUSH_SECONDS)
        except TimeoutError:
            self._transport.abort()


def _is_pollable(descriptor: int) -> bool:
    """Files, terminals and Windows pipes are not, so a thread copies them through a socket."""
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))


def _in_thread(
    copy: Callable[[socket.socket, int], None], end: socket.socket, descriptor: int
) -> threading.Thread:
    thread = threading.Thread(target=copy, args=(end, descriptor), daemon=True)
    thread.start()
    return thread


def _copy_from_file(end: socket.socket, descriptor: int) -> None:
    with end, suppress(OSError), os.fdopen(descriptor, "rb", 0) as file:
        while data := file.read(_CHUNK_BYTES):
            end.sendall(data)


def _copy_to_file(end: socket.socket, descriptor: int) -> None:
    with end, suppress(OSError), os.fdopen(descriptor, "wb") as file:
        while data := end.recv(_CHUNK_BYTES):
            file.write(data)
            file.flush()
