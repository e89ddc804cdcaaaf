"""A bundle is a folder of model files with a manifest of their checksums."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from needleroute_runtime.errors import ModelUnavailableError, NeedleRouteError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class BundleError(ModelUnavailableError):
    """A bundle is missing, cut off, corrupt or written by a newer release."""


class NewerBundleError(BundleError):
    pass


@dataclass(frozen=True)
class Bundle:
    folder: Path
    kind: str
    metadata: Mapping[str, Any]
    checksums: Mapping[str, str]

    def file(self, name: str) -> Path:
        """Return the path of one file, after checking it against the manifest."""
        path = self.folder / name
        if name not in self.checksums or not path.is_file():
            raise BundleError(f"{path} is missing")
        if checksum(path) != self.checksums[name]:
            raise BundleError(f"{path} is cut off or corrupt: it does not match its checksum")
        return path

    def verify(self) -> None:
        for name in self.checksums:
            self.file(name)


def checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def open_bundle(folder: Path, kind: str) -> Bundle:
    """Read the manifest. Each file is checked when `Bundle.file` asks for it."""
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if manifest["format"] > FORMAT_VERSION:
            raise NewerBundleError(
                f"{folder} was written by a newer NeedleRoute; upgrade to use it"
            )
        if manifest["kind"] != kind:
            raise BundleError(f"{folder} holds a {manifest['kind']} model, not a {kind} model")
        return Bundle(folder, kind, dict(manifest["metadata"]), dict(manifest["files"]))
    except OSError as error:
        raise BundleError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise BundleError(f"{path} is cut off or corrupt: {error!r}") from error


@contextmanager
def write_bundle(folder: Path, kind: str, metadata: dict[str, Any]) -> Iterator[Path]:
    """Yield an empty folder to fill, then put it in place of `folder`, whole or not at all.

    `metadata` is read at the end, so the block may add to it.
    """
    from filelock import FileLock

    _check_replaceable(folder, kind)
    staging, replaced, lock = (
        folder.with_name(f".{folder.name}.{suffix}") for suffix in ("new", "old", "lock")
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(lock):
        if replaced.exists() and not folder.exists():  # A writer was killed between the renames.
            replaced.rename(folder)
        for leftover in (staging, replaced):
            shutil.rmtree(leftover, ignore_errors=True)
        staging.mkdir()
        try:
            yield staging
            _seal(staging, kind, metadata)
            if folder.exists():
                folder.rename(replaced)
            staging.rename(folder)
            shutil.rmtree(replaced, ignore_errors=True)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _check_replaceable(folder: Path, kind: str) -> None:
    """Tell a bundle, even a damaged one, from a folder that holds somebody's own files."""
    present = {path.name for path in folder.glob("[!.]*")}
    try:
        others = present - {MANIFEST, *open_bundle(folder, kind).checksums}
    except NewerBundleError:
        raise
    except BundleError:
        others = set() if any(name.endswith(".int8.onnx") for name in present) else present
    if others:
        raise NeedleRouteError(
            f"{folder} holds other files, such as {min(others)}; choose an empty or new folder"
        )


def _seal(folder: Path, kind: str, metadata: Mapping[str, Any]) -> None:
    files = {path.name: checksum(path) for path in sorted(folder.iterdir())}
    manifest = {"format": FORMAT_VERSION, "kind": kind, "metadata": metadata, "files": files}
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
    for path in folder.iterdir():
        with path.open("rb+") as stream:
            os.fsync(stream.fileno())
