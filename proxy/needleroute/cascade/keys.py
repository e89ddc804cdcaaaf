"""The secret that signs receipts and seals the cache. It has no default."""

import hmac
import os
import secrets
from pathlib import Path

from needleroute.config.cascade import StateConfig
from needleroute.stores.files import write_atomically
from needleroute.stores.sqlite import StoreError
from needleroute.stores.state import Transaction

KEY_VARIABLE = "NEEDLEROUTE_RECEIPT_KEY"
MIN_KEY_LENGTH = 32


class Keyring:
    """The key is the variable's value, or else one generated beside the state."""

    def __init__(self, config: StateConfig, folder: Path) -> None:
        self._secret = os.environ.get(KEY_VARIABLE, "").strip()
        self._path = folder / "receipts.key"
        self.is_in_store = config.url is not None and not self._secret
        self.source = (
            KEY_VARIABLE if self._secret else "Redis" if self.is_in_store else str(self._path)
        )

    def sign(self, transaction: Transaction, purpose: bytes, data: bytes = b"") -> bytes:
        """HMAC-SHA256. The purpose keeps a signature made for one use from serving another."""
        return hmac.digest(self.key(transaction), purpose + b"\n" + data, "sha256")

    def key(self, transaction: Transaction) -> bytes:
        if self.is_in_store:  # Replicas must agree on it, even after the store was emptied.
            if transaction.get("key") is None:
                transaction.put("key", secrets.token_hex(32))
            return str(transaction.get("key")).encode()
        secret = self._secret or _read_or_create(self._path)
        if len(secret) < MIN_KEY_LENGTH:
            raise StoreError(f"the key in {self.source} has under {MIN_KEY_LENGTH} characters")
        self._secret = secret
        return secret.encode()


def _read_or_create(path: Path) -> str:
    try:
        if not path.exists():
            from filelock import FileLock

            with FileLock(path.with_name(f".{path.name}.lock")):
                if not path.exists():
                    write_atomically(path, secrets.token_hex(32).encode() + b"\n")
        return path.read_text(encoding="utf-8").strip()
    except (OSError, UnicodeError) as error:
        raise StoreError(f"{path} cannot be used: {error}") from error
