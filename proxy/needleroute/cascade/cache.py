"""The answer cache. A hit needs the same canonical prompt, tenant, context and settings.

Entries are encrypted under a key made from the request, so the store holds no readable text.
"""

import base64
import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from needleroute.cascade.canonical import canonical, simhash
from needleroute.cascade.keys import Keyring
from needleroute.cascade.providers.base import Answer, Tokens
from needleroute.cascade.request import AgentStepRequest, ToolCall, to_json
from needleroute.config.cascade import CacheConfig
from needleroute.stores.state import Transaction

FORMAT_VERSION = 1
MAX_ENTRY_BYTES = 256_000
NONCE_BYTES = 12
NEAR_BITS = 3
RECENT_FINGERPRINTS = 128


@dataclass(frozen=True, slots=True)
class Cached:
    answer: Answer
    endpoint_key: str


class CacheEntry:
    """The place in the cache for one request's answer."""

    def __init__(
        self, config: CacheConfig, keyring: Keyring, request: AgentStepRequest, context: bytes
    ) -> None:
        """`context` holds the rest of what the model reads, and the endpoints' settings."""
        self._config = config
        self._keyring = keyring
        self._text = canonical(request.prompt)
        settings = [request.max_tokens, request.temperature, request.min_confidence]
        routing = [request.tier, request.latency_sla_ms]
        scope = [FORMAT_VERSION, request.tenant_id, request.require_tool_call, *settings, *routing]
        self._scope = hashlib.sha256(to_json(scope) + context).digest()
        self._identity = hashlib.sha256(self._scope + self._text.encode()).digest()

    def get(self, transaction: Transaction) -> Cached | None:
        stored = transaction.get(self._key(transaction))
        if stored is None:
            return None
        try:
            sealed = base64.b64decode(stored)
            data = self._cipher(transaction).decrypt(
                sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], b""
            )
        except (InvalidTag, ValueError, TypeError):
            return None
        endpoint_key, text, calls, tokens, confidence = json.loads(data)
        answer = Answer(
            text=text,
            tool_calls=tuple(ToolCall(**call) for call in calls),
            tokens=tokens and Tokens(*tokens),
            confidence=confidence,
        )
        return Cached(answer, endpoint_key)

    def put(self, transaction: Transaction, cached: Cached) -> None:
        answer = cached.answer
        calls = [call.model_dump() for call in answer.tool_calls]
        data = to_json([cached.endpoint_key, answer.text, calls, answer.tokens, answer.confidence])
        if len(data) > MAX_ENTRY_BYTES:
            return
        key, ttl_s, nonce = self._key(transaction), self._config.ttl_s, os.urandom(NONCE_BYTES)
        # A ring of slots bounds the cache: each new entry evicts the one that held its slot.
        number = transaction.get("cache:count") or 0
        slot = f"cache:slot:{number % self._config.max_entries}"
        if (evicted := transaction.get(slot)) is not None:
            transaction.delete(evicted)
        transaction.put("cache:count", number + 1)
        transaction.put(slot, key, ttl_s)
        sealed = nonce + self._cipher(transaction).encrypt(nonce, data, b"")
        transaction.put(key, base64.b64encode(sealed).decode(), ttl_s)
        if self._config.near_misses:
            recent = [self._fingerprint, *self._recent(transaction)][:RECENT_FINGERPRINTS]
            transaction.put(self._recent_key(transaction), recent, ttl_s)

    def is_near_miss(self, transaction: Transaction) -> bool:
        """Whether SimHash nominates a recent prompt. Its text differs, so it is never served."""
        return self._config.near_misses and any(
            (other ^ self._fingerprint).bit_count() <= NEAR_BITS
            for other in self._recent(transaction)
        )

    @cached_property
    def _fingerprint(self) -> int:
        return simhash(self._text)

    def _recent(self, transaction: Transaction) -> list[int]:
        return transaction.get(self._recent_key(transaction)) or []

    def _recent_key(self, transaction: Transaction) -> str:
        return "cache:near:" + self._keyring.sign(transaction, b"near", self._scope).hex()[:32]

    def _key(self, transaction: Transaction) -> str:
        return "cache:" + self._keyring.sign(transaction, b"entry", self._identity).hex()[:32]

    def _cipher(self, transaction: Transaction) -> AESGCM:
        return AESGCM(self._keyring.sign(transaction, b"cipher", self._identity))
