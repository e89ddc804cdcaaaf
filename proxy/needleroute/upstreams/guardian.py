"""Ends a server's whole process tree, even after the proxy itself is killed.

A tree is its process group plus every process that inherited its mark, an environment variable.
The mark finds what left the group, as browsers do, and is all there is on Windows.

Run as a script, this is the guardian: it reads `+GROUP` and `-GROUP` lines from the proxy, and
ends what is left when that pipe closes. It imports little, so that it is small and starts quickly.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Collection

    import psutil

MARK_VARIABLE = "NEEDLEROUTE_PROCESS_MARK"
GRACE_SECONDS = 1.0


def end_tree(groups: "Collection[int]", mark: str) -> None:
    """Ask the processes to end, then kill those that have not."""
    import psutil

    since = psutil.Process().create_time()  # Nothing older than us can be ours.
    for force in (False, True, True):  # The last pass takes those born during the one before.
        members = [p for p in psutil.process_iter() if _is_member(p, groups, mark, since)]
        if not members:
            return
        for process in members:
            with suppress(psutil.Error):
                process.kill() if force else process.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(_is_alive, members)) and time.monotonic() < deadline:
            time.sleep(0.01)


def _is_member(
    process: "psutil.Process", groups: "Collection[int]", mark: str, since: float
) -> bool:
    import psutil

    try:
        if sys.platform != "win32" and os.getpgid(process.pid) in groups:
            return _is_alive(process)
        is_newer = process.create_time() >= since
        return is_newer and mark in process.environ().get(MARK_VARIABLE, "")
    except (psutil.Error, OSError):
        return False


def _is_alive(process: "psutil.Process") -> bool:
    import psutil

    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _guard(mark: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    end_tree(groups, mark)


if __name__ == "__main__":
    _guard(sys.argv[1])
