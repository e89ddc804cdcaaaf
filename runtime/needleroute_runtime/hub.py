"""Finds a model's files, in a folder or on the Hugging Face hub."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from needleroute_runtime.bundle import checksum
from needleroute_runtime.errors import ModelUnavailableError

CHECKPOINT_FILES = ("*.json", "model.safetensors")


@dataclass(frozen=True)
class Source:
    name: str
    """A folder or a hub name."""
    revision: str | None = None
    sha256: str | None = None
    """The checksum of `model.safetensors`."""


MINILM = Source(
    "sentence-transformers/all-MiniLM-L6-v2",
    revision="1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    sha256="53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db",
)


def fetch(source: Source, patterns: Sequence[str]) -> Path:
    """Return the folder that `source` names, downloading the files that match `patterns`."""
    folder = Path(source.name).expanduser()
    if folder.is_dir():
        return folder
    from huggingface_hub import snapshot_download

    try:
        return Path(
            snapshot_download(source.name, revision=source.revision, allow_patterns=list(patterns))
        )
    except Exception as error:  # The hub client lets its HTTP library's errors through.
        cause = str(error).strip().partition("\n")[0]
        raise ModelUnavailableError(
            f"{source.name} is not a folder and could not be downloaded: {cause}"
        ) from error


def fetch_checkpoint(source: Source) -> Path:
    """Return a folder with the configuration, tokenizer and checked weights of `source`."""
    folder = fetch(source, CHECKPOINT_FILES)
    weights = folder / "model.safetensors"
    if not weights.is_file():
        raise ModelUnavailableError(f"{source.name} has no model.safetensors")
    if source.sha256 is not None and checksum(weights) != source.sha256:
        raise ModelUnavailableError(f"{weights} does not match its checksum; delete it and retry")
    return folder
