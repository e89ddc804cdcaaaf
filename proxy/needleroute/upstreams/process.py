"""The stdio transport to a server, and that server's process."""

import asyncio
import atexit
import itertools
import logging
import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

from needleroute.config.upstreams import UpstreamConfig
from needleroute.upstreams import guardian
from needleroute.upstreams.environment import child_environment, hide_secrets
from needleroute.upstreams.errors import NotSentError, UpstreamError
from needleroute.upstreams.link import Receiver
from needleroute.wire.codec import UnreadableMessageError, encode
from needleroute.wire.lines import LineReader
from needleroute.wire.protocol import Json, RequestId

logger = logging.getLogger(__name__)

MAX_NOISE_LINES = 10_000
_STDERR_TAIL_BYTES = 4096
_STDERR_LINES_SHOWN = 5
_LAST_OUTPUT_SECONDS = 0.1
_EXIT_SECONDS = 0.5

_OWN_GROUP: dict[str, Any]
if sys.platform == "win32":
    _OWN_GROUP = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    }
else:
    _OWN_GROUP = {"start_new_session": True}


class _Guardian:
    """Our end of the guardian process."""

    def __init__(self) -> None:
        self._mark = os.urandom(8).hex()
        self._serials = itertools.count()
        self._process = subprocess.Popen(
            [sys.executable, "-P", guardian.__file__, self._mark],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            **_OWN_GROUP,
        )
        atexit.register(self._process.communicate)

    def new_mark(self) -> str:
        return f"{self._mark}-{next(self._serials)};"

    def tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.write(f"{line}\n".encode())


_guardian = cache(_Guardian)


class ProcessLink(asyncio.SubprocessProtocol):
    def __init__(self, config: UpstreamConfig, limit_mb: int, receiver: Receiver) -> None:
        self._config = config
        self._receiver = receiver
        self._reader = LineReader(limit_mb)
        self._max_backlog = 2 * limit_mb << 20
        self._mark = _guardian().new_mark()
        self._transport: asyncio.SubprocessTransport | None = None
        self._stdin: asyncio.WriteTransport
        self._exited = asyncio.Event()
        self._stderr_tail = b""
        self._noise_lines = 0
        self._unsent: list[RequestId] = []

    async def open(self) -> None:
        program, *arguments = self._config.command
        cwd = self._config.cwd
        environment = child_environment(self._config)
        # Marks add up, so that a proxy behind a proxy is ended by either.
        environment[guardian.MARK_VARIABLE] = (
            os.environ.get(guardian.MARK_VARIABLE, "") + self._mark
        )
        if cwd and not Path(cwd).is_dir():
            raise UpstreamError(f"cannot start: its cwd {cwd} is not a folder")
        # `which` also finds the .cmd files that npm installs on Windows.
        located = (
            str(Path(cwd or "", program).absolute()) if Path(program).name != program else program
        )
        executable = shutil.which(located, path=environment.get("PATH"))
        if executable is None:
            raise UpstreamError(f"cannot start: {program} was not found, or is not executable")
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, executable, *arguments, env=environment, cwd=cwd, **_OWN_GROUP
            )
        except (OSError, ValueError) as error:
            raise UpstreamError(f"cannot start {program}: {error}") from error
        self._transport = transport
        self._stdin = cast(asyncio.WriteTransport, transport.get_pipe_transport(0))
        _guardian().tell(f"+{transport.get_pid()}")

    def send(self, message: Json, input_schema: Mapping[str, Any] | None = None) -> None:
        if self._stdin.is_closing() or self._exited.is_set():  # The loss is about to be reported.
            if "method" in message and "id" in message:
                self._unsent.append(message["id"])
            return
        if self._stdin.get_write_buffer_size() > self._max_backlog:
            self._receiver.lose(UpstreamError("stopped reading its input"))
            return
        self._stdin.write(encode(message) + b"\n")

    async def close(self) -> None:
        """End the server's input, give it a moment to save its work, then end its whole tree."""
        groups = []
        if self._transport:
            groups.append(self._transport.get_pid())
            self._stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._exited.wait(), _EXIT_SECONDS)
        await asyncio.to_thread(guardian.end_tree, groups, self._mark)
        if self._transport:
            _guardian().tell(f"-{groups[0]}")
            with suppress(TimeoutError):
                await asyncio.wait_for(self._exited.wait(), _EXIT_SECONDS)
            self._transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self._stderr_tail = (self._stderr_tail + data[-_STDERR_TAIL_BYTES:])[
                -_STDERR_TAIL_BYTES:
            ]
            if logger.isEnabledFor(logging.DEBUG):
                logger.debug("%s: %s", self._config.name, self._readable(data))
            return
        for item in self._reader.feed(data) if self._noise_lines <= MAX_NOISE_LINES else ():
            if isinstance(item, UnreadableMessageError):
                if not self._tolerate(item):
                    return
            else:
                self._noise_lines = 0
                self._receiver.receive(item)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 2:
            self._report_loss_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._report_loss_soon()

    def _tolerate(self, error: UnreadableMessageError) -> bool:
        """Fail the call whose answer this was. Anything else is a banner or a stray print."""
        if error.is_response and error.id is not None:
            self._receiver.fail(error.id, UpstreamError(f"sent an answer that {error}"))
        self._noise_lines += 1
        if self._noise_lines > MAX_NOISE_LINES:
            self._receiver.lose(UpstreamError("floods its output with text that is not MCP"))
        return self._noise_lines <= MAX_NOISE_LINES

    def _report_loss_soon(self) -> None:
        """The exit status, the last answers and the last words on stderr come in any order."""
        asyncio.get_running_loop().call_later(_LAST_OUTPUT_SECONDS, self._report_loss)

    def _report_loss(self) -> None:
        status = self._transport.get_returncode() if self._transport else None
        if status is None:
            reason = "closed its pipes"
        elif status < 0:
            reason = f"was killed by signal {-status}"
        else:
            reason = f"exited with status {status}"
        last_words = self._readable(self._stderr_tail).splitlines()[-_STDERR_LINES_SHOWN:]
        if last_words:
            reason += ": " + " | ".join(line.strip()[:200] for line in last_words)
        for request_id in self._unsent:
            self._receiver.fail(request_id, NotSentError(reason))
        self._receiver.lose(UpstreamError(reason))

    def _readable(self, data: bytes) -> str:
        return hide_secrets(data.decode(errors="replace").strip(), self._config)
