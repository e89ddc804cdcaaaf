"""The audit trail: a chain of signed receipts, with a signed head that marks its end."""

import hmac
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from needleroute.cascade.keys import Keyring
from needleroute.stores.sqlite import StoreError
from needleroute.stores.state import Store, Transaction

FORMAT_VERSION = 1
HEAD = "receipts:head"
PAGE = 5000
_SIGNATURE = b',"hmac_sha256_signature":"'


@dataclass(slots=True, kw_only=True)
class Hop:
    """One request to one endpoint."""

    endpoint_id: str
    tier: str
    provider: str
    model: str
    outcome: str
    """`ok`, or why the cascade moved on."""
    latency_ms: float
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    """None when the price is unknown."""
    estimated: bool
    """The provider reported no usage, so the tokens and the cost are our own figures."""
    confidence: float | None


@dataclass(slots=True, kw_only=True)
class Receipt:
    """What happened in one step. It holds digests of the request and the answer, not their text."""

    version: int = FORMAT_VERSION
    sequence: int | None = None
    """The place in the chain, from 1. None if the store failed before it could be added."""
    previous_signature: str = ""
    key_id: str = ""
    created_at: float
    tenant_id: str
    workflow_id: str | None
    step_id: str
    status: Literal["ok", "failed"] = "failed"
    cache: Literal["hit", "miss", "near_miss", "off"] = "off"
    complexity_score: float | None = None
    initial_tier: str | None = None
    final_tier: str | None = None
    selected_endpoint_id: str | None = None
    soft_cap_downgrade: bool = False
    hops: list[Hop] = field(default_factory=list)
    tool_calls: list[str] = field(default_factory=list)
    """The names. The arguments are in the output's digest."""
    confidence: float | None = None
    notes: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    total_cost_usd: float | None = 0
    baseline_endpoint_id: str
    baseline_cost_usd: float | None = None
    cost_saved_usd: float | None = None
    prompt_sha256: str
    output_sha256: str | None = None
    hmac_sha256_signature: str = ""
    """Over the JSON of all the fields above, so it must stay last."""

    def to_dict(self) -> dict[str, Any]:
        return dict(orjson.loads(orjson.dumps(self)))


@dataclass(frozen=True, slots=True)
class Verification:
    receipts: int
    """How many were checked and found sound."""
    head: str
    """The last sound signature. Keep it elsewhere to detect a later rollback."""
    problem: str | None = None


def append(transaction: Transaction, keyring: Keyring, receipt: Receipt) -> None:
    """Sign the receipt and add it to the chain."""
    count, previous, _ = _head(transaction)
    receipt.sequence, receipt.previous_signature = count + 1, previous
    receipt.key_id = _key_id(transaction, keyring)
    body = orjson.dumps(receipt).rpartition(_SIGNATURE)[0]
    signature = receipt.hmac_sha256_signature = keyring.sign(transaction, b"receipt", body).hex()
    transaction.append(body + _SIGNATURE + signature.encode() + b'"}')
    seal = keyring.sign(transaction, b"head", signature.encode()).hex()
    transaction.put(HEAD, [receipt.sequence, signature, seal])


def verify(store: Store, keyring: Keyring, anchor: str | None = None) -> Verification:
    """Find the first receipt that was edited, removed, added or moved.

    `anchor` is a signature noted earlier, which the chain must still hold.
    """
    head, length = store.view(lambda state: (_head(state), state.log_length()))
    count, previous = 0, ""
    for page in _pages(store, length):
        for entry, expected, key_id in _signed(store, keyring, page):
            if problem := _problem(entry, expected, key_id, count + 1, previous):
                return Verification(count, previous, problem)
            count, previous = count + 1, expected
            anchor = None if anchor == expected else anchor
    seal = ""
    if count:
        seal = store.view(lambda state: keyring.sign(state, b"head", previous.encode())).hex()
    if head[0] > count:
        return Verification(count, previous, f"receipts {count + 1} to {head[0]} were removed")
    if head != (count, previous, seal):
        return Verification(count, previous, "the record of the chain's end was changed or removed")
    if anchor is not None:
        return Verification(count, previous, "no receipt has the expected signature")
    return Verification(count, previous)


def latest(store: Store, count: int) -> list[Any]:
    """The newest receipts, oldest first. They are not verified."""
    length = store.view(lambda state: state.log_length())
    try:
        entries = store.log(max(length - count, 0), count)
        return [Receipt(**orjson.loads(entry)).to_dict() for entry in entries]
    except (ValueError, TypeError) as error:
        raise StoreError("a receipt cannot be read; run `needleroute receipts verify`") from error


def _head(transaction: Transaction) -> tuple[int, str, str]:
    match transaction.get(HEAD):
        case [int(count), str(signature), str(seal)]:
            return count, signature, seal
    return 0, "", ""


def _key_id(transaction: Transaction, keyring: Keyring) -> str:
    return keyring.sign(transaction, b"id").hex()[:12]


def _pages(store: Store, length: int) -> Iterator[list[bytes]]:
    for start in range(0, length, PAGE):
        yield store.log(start, min(PAGE, length - start))


def _signed(store: Store, keyring: Keyring, page: list[bytes]) -> list[tuple[bytes, str, str]]:
    """Each entry, with the signature and the key id that it should have."""

    def sign(state: Transaction) -> list[tuple[bytes, str, str]]:
        key_id = _key_id(state, keyring)
        return [
            (entry, keyring.sign(state, b"receipt", entry.rpartition(_SIGNATURE)[0]).hex(), key_id)
            for entry in page
        ]

    return store.view(sign)


def _problem(entry: bytes, expected: str, key_id: str, sequence: int, previous: str) -> str | None:
    try:
        fields = dict(orjson.loads(entry))
    except (ValueError, TypeError):
        return f"receipt {sequence} was edited: it is not a JSON object"
    if isinstance(fields.get("version"), int) and fields["version"] > FORMAT_VERSION:
        return f"receipt {sequence} was written by a newer NeedleRoute; upgrade to check it"
    if fields.get("key_id") != key_id:
        return f"receipt {sequence} was signed with another key, or edited"
    if not hmac.compare_digest(entry.rpartition(_SIGNATURE)[2], expected.encode() + b'"}'):
        return f"receipt {sequence} was edited"
    if fields["sequence"] != sequence:
        return f"receipt {sequence} was removed or moved: {fields['sequence']} is in its place"
    if fields["previous_signature"] != previous:
        return f"receipt {sequence} does not follow the one before it"
    return None
