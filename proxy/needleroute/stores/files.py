"""Writes files so that a reader, or a crash, never sees half of one."""

import os
import stat
import tempfile
from pathlib import Path


def write_atomically(path: Path, data: bytes, *, private: bool = True) -> None:
    """Replace the file, following symlinks. A private file is readable by its owner alone.

    A file that is not private keeps the mode that it had.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    staging = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        if not private:
            staging.chmod(stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)
        staging.replace(path)
    finally:
        staging.unlink(missing_ok=True)
